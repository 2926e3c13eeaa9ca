"""Plain descent on a two-layer network with a squared error, many steps to a kernel call."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from beoskit._base.devices import like, wide, wide_device
from beoskit._base.losses import loss_scale
from beoskit._base.stability import sgd_limit
from beoskit._kernels import ops
from beoskit._kernels.interface import Points, StepRule
from beoskit.curvature.edge import Edge
from beoskit.labelled.losses import built_in_loss
from beoskit.problems.fused import FusedProblem
from beoskit.problems.snapshot import Sample
from beoskit.training.copies import copy_at
from beoskit.training.health import count_shared_rows, dead_neurons, flattened, output_spread
from beoskit.training.recorder import Loop, Recorder
from beoskit.training.settings import Settings
from beoskit.training.stepper import Arrays, Identity, Stepper
from beoskit.two_layer.weights import Weights

# One kernel call does at most about this many multiply-adds, so that a progress bar keeps moving.
_WORK_IN_CPU_CALL, _WORK_IN_GPU_CALL = 5e10, 1e12
_MOST_STEPS_IN_CALL = 1000


class KernelStepper(Stepper):
    """It is its own `Subject`."""

    def __init__(self, model: nn.Module, arrays: Arrays, settings: Settings) -> None:
        self._settings, self._weights, self._step = settings, Weights.of(model), 0
        weights = self._weights
        self._model = _network(model, weights)  # which later changes to the user's do not reach
        x = weights.inputs(arrays.x)
        sample = Sample(x, weights.labels(arrays.y, x))
        self._checks: dict[str, tuple[Points, Tensor]] = {}
        self.shared_rows = (0, 0)
        if arrays.heldout is not None:
            inputs = weights.inputs(arrays.heldout[0], "heldout x")
            labels = weights.labels(arrays.heldout[1], inputs, "heldout y")
            self._checks["heldout_mse"] = ops.pack(inputs), labels
            self.shared_rows = count_shared_rows(inputs, x), len(inputs)
        if arrays.clean_labels is not None:
            labels = weights.labels(arrays.clean_labels, x, "clean_labels")
            self._checks["clean_mse"] = sample.points, labels

        self.subject, self.threshold = self, settings.threshold
        self.recorder = Recorder(settings.statistic, Loop(clip=settings.clip), **settings.accuracy)
        self.dtype = x.dtype
        self.is_plain = settings.momentum == settings.weight_decay == 0
        self._problem = FusedProblem(weights, sample, loss_scale(settings.loss))
        rule = StepRule(settings.clip, settings.momentum, settings.nesterov, settings.weight_decay)
        self._objective = self._problem.objective(rule)
        self._first_spread = output_spread(self._outputs())
        self._velocity = torch.zeros_like(weights.theta)
        self._ahead = weights.theta, self._velocity
        work = (_WORK_IN_CPU_CALL if x.is_cpu else _WORK_IN_GPU_CALL) / len(x) / len(weights.theta)
        self.most_steps = int(np.clip(work, 1, _MOST_STEPS_IN_CALL))

    def look(self, rates: np.ndarray) -> np.ndarray:
        """Take the steps on a copy, since a step's loss comes with the update that leaves it."""
        theta, velocity = self._ahead = self._weights.theta.clone(), self._velocity.clone()
        on_device = torch.from_numpy(rates).to(wide_device(theta.device))
        return ops.descend(self._objective, theta, velocity, on_device).cpu().numpy()

    def move(self, step: int) -> None:
        """Take the copy."""
        self._step, self._velocity = step, self._ahead[1]
        self._weights = replace(self._weights, theta=self._ahead[0])

    def errors(self) -> dict[str, float]:
        """Return mean squared errors."""
        found = {}
        for column, (points, labels) in self._checks.items():
            errors = (ops.predict(points, self._weights.theta) - wide(labels)).cpu().numpy()
            # NumPy's sum, unlike torch's, does not depend on the number of threads.
            found[column] = float(np.square(errors).mean())
        return found

    def snapshot(self) -> Callable[[], nn.Module]:
        """Return a maker of a copy of the model, in which what has overflowed is finite."""
        return partial(_network, self._model, self._weights)

    def death(self, loss: float) -> str | None:
        """Find a network with no live neurons, or one that has become a constant otherwise."""
        points, labels = self._objective.points, self._objective.labels
        return dead_neurons(self._weights, points, loss, self.constant_loss()) or flattened(
            self._first_spread, self._outputs(), labels, partial(built_in_loss, "mse")
        )

    def constant_loss(self) -> float:
        """Return the loss of the mean label."""
        variance = self._objective.labels.cpu().numpy().var(dtype=np.float64)
        return self._objective.scale / 2 * float(variance)

    def identity(self) -> Identity:
        """Describe the run."""
        heldout, clean = map(self._checks.get, ["heldout_mse", "clean_mse"])
        arrays = {
            "the initial network": [self._weights.theta],
            "the training data": [self._objective.points.x, self._objective.labels],
            "the held-out data": [heldout[0].x, heldout[1]] if heldout else [],
            "clean_labels": [clean[1]] if clean else [],
        }
        return Identity({"trainable": list(self._weights.trainable)}, arrays)

    def state(self) -> dict[str, Tensor]:
        """Return the parameters and the momentum."""
        return {"theta": self._weights.theta, "velocity": self._velocity}

    def restore(self, step: int, state: dict[str, Tensor]) -> None:
        """Go on from the `state` of this step."""
        device = self._weights.theta.device
        self._ahead = state["theta"].to(device), state["velocity"].to(device)
        self.move(step)

    def theta(self) -> Tensor:
        """Return a copy of the parameters that are trained."""
        return self.problem().theta

    def problem(self) -> FusedProblem:
        """Return the loss, on the data as it is packed."""
        return self._problem.at(self._weights)

    def edge(self) -> Edge:
        """Return the edge of the next update."""
        rule = self._objective.rule
        return Edge(sgd_limit(self._rate(), rule.momentum, rule.nesterov), rule.weight_decay)

    def plain_limit(self) -> float:
        """Return 2/η."""
        return 2 / self._rate()

    def why_no_limit(self) -> None:
        """Return nothing: the edge is known."""

    def ball(self) -> None:
        """Return nothing: the update is steepest in the Euclidean norm."""

    def _outputs(self) -> Tensor:
        theta = self._weights.theta
        return like(ops.predict(self._objective.points, theta), theta)

    def _rate(self) -> float:
        return self._settings.lr * float(self._settings.warmth(self._step))


def _network(model: nn.Module, weights: Weights) -> nn.Module:
    trained = [part for part in model.parameters() if part.requires_grad]
    return copy_at(model, trained, weights.to_model_vectors(torch.nan_to_num(weights.theta)))
