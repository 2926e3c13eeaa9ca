"""Plain descent on a two-layer network with a squared error, many steps to a kernel call."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from beoskit._base.devices import cast_like, float64_device, to_float64
from beoskit._base.losses import loss_scale
from beoskit._base.stability import sgd_limit
from beoskit._kernels import ops
from beoskit._kernels.interface import Points, StepRule
from beoskit.curvature.edge import Edge
from beoskit.labelled.losses import built_in_loss
from beoskit.problems.fused import FusedProblem
from beoskit.problems.two_layer_hessian import PackedData
from beoskit.training.copies import copy_at
from beoskit.training.health import count_shared_rows, find_collapse, output_spread
from beoskit.training.recorder import Loop, Recorder
from beoskit.training.settings import TrainSettings
from beoskit.training.stepper import RunIdentity, Stepper, TrainingData
from beoskit.two_layer.weights import Weights

# One kernel call does at most about this many multiply-adds, so that a progress bar keeps moving.
_WORK_IN_CPU_CALL, _WORK_IN_GPU_CALL = 5e10, 1e12
_MOST_STEPS_IN_CALL = 1000


class KernelStepper(Stepper):
    """Takes the steps on the kernels. It also answers the recorder's questions itself."""

    def __init__(self, model: nn.Module, arrays: TrainingData, settings: TrainSettings) -> None:
        self._settings, self._weights, self._step = settings, Weights.of(model), 0
        weights = self._weights
        self._model = _network(model, weights)  # which later changes to the user's do not reach
        x = weights.inputs(arrays.x)
        sample = PackedData(x, weights.labels(arrays.y, x))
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
        self._first_spread = output_spread(self._outputs()) or math.inf  # it may start dead
        self._velocity = torch.zeros_like(weights.theta)
        self._ahead = weights.theta, self._velocity
        work = (_WORK_IN_CPU_CALL if x.is_cpu else _WORK_IN_GPU_CALL) / len(x) / len(weights.theta)
        self.most_steps = int(np.clip(work, 1, _MOST_STEPS_IN_CALL))

    def compute_gradients(self, rates: np.ndarray) -> np.ndarray:
        """Take the steps on a copy of the weights, since the kernel gives losses as it updates."""
        theta, velocity = self._ahead = self._weights.theta.clone(), self._velocity.clone()
        on_device = torch.from_numpy(rates).to(float64_device(theta.device))
        return ops.descend(self._objective, theta, velocity, on_device).cpu().numpy()

    def apply_updates(self, step: int) -> None:
        """Adopt the weights and the momentum that the kernel left in that copy."""
        self._step, self._velocity = step, self._ahead[1]
        self._weights = replace(self._weights, theta=self._ahead[0])

    def errors(self) -> dict[str, float]:
        """Return the mean squared errors on the held-out data and the clean labels."""
        found = {}
        for column, (points, labels) in self._checks.items():
            errors = (ops.predict(points, self._weights.theta) - to_float64(labels)).cpu().numpy()
            # NumPy's sum, unlike torch's, does not depend on the number of threads.
            found[column] = float(np.square(errors).mean())
        return found

    def model_copier(self) -> Callable[[], nn.Module]:
        """Return a function that copies the model, with any overflow replaced by finite values."""
        return partial(_network, self._model, self._weights)

    def find_collapse(self) -> str | None:
        """Return a sentence if the network has become a constant."""
        loss, labels = partial(built_in_loss, "mse"), self._objective.labels
        return find_collapse(self._first_spread, self._outputs(), labels, loss)

    def constant_loss(self) -> float:
        """Return the loss of the mean label."""
        variance = self._objective.labels.cpu().numpy().var(dtype=np.float64)
        return self._objective.scale / 2 * float(variance)

    def identity(self) -> RunIdentity:
        """Return the arrays and settings by which a checkpoint recognises the run."""
        heldout, clean = map(self._checks.get, ["heldout_mse", "clean_mse"])
        arrays = {
            "the initial network": [self._weights.theta],
            "the training data": [self._objective.points.x, self._objective.labels],
            "the held-out data": [heldout[0].x, heldout[1]] if heldout else [],
            "clean_labels": [clean[1]] if clean else [],
        }
        return RunIdentity({"trainable": list(self._weights.trainable)}, arrays)

    def state(self) -> dict[str, Tensor]:
        """Return the parameters and the momentum."""
        return {"theta": self._weights.theta, "velocity": self._velocity}

    def restore(self, step: int, state: dict[str, Tensor]) -> None:
        """Resume from the stored `state` of this step."""
        device = self._weights.theta.device
        self._ahead = state["theta"].to(device), state["velocity"].to(device)
        self.apply_updates(step)

    def theta(self) -> Tensor:
        """Return a copy of the parameters that are trained."""
        return self.problem().theta

    def problem(self) -> FusedProblem:
        """Return the loss at the present weights, without packing the data again."""
        return replace(self._problem, weights=self._weights)

    def edge(self) -> Edge:
        """Return the edge of the next update."""
        rule = self._objective.rule
        return Edge(sgd_limit(self._rate(), rule.momentum, rule.nesterov), rule.weight_decay)

    def plain_limit(self) -> float:
        """Return 2/η, the limit of plain descent at the present step size."""
        return 2 / self._rate()

    def why_no_limit(self) -> None:
        """Return None, since SGD's limit of stability is known."""

    def norm_ball(self) -> None:
        """Return None, since SGD's update is steepest in the Euclidean norm."""

    def _outputs(self) -> Tensor:
        theta = self._weights.theta
        return cast_like(ops.predict(self._objective.points, theta), theta)

    def _rate(self) -> float:
        return self._settings.lr * float(self._settings.warmup_factor(self._step))


def _network(model: nn.Module, weights: Weights) -> nn.Module:
    trained = [part for part in model.parameters() if part.requires_grad]
    return copy_at(model, trained, weights.to_model_vectors(torch.nan_to_num(weights.theta)))
