"""Runs a flow from a model's parameters, with gradient descent beside it on request."""

import itertools
import warnings
from collections.abc import Callable, Iterator

import torch
from torch import Tensor, nn

from beoskit._base.arrays import ArrayLike
from beoskit._base.checks import positive_number, require_memory, whole_number
from beoskit._base.devices import without_autocast
from beoskit._base.errors import BeoskitWarning, InputError, NotFiniteError
from beoskit._base.progress import progress_bar
from beoskit._base.randomness import Seed, seed_number
from beoskit.flows.comparison import beside_descent
from beoskit.flows.equations import Equation, FlowState, central_states, gradient_states
from beoskit.flows.result import Flow
from beoskit.labelled.losses import Loss, Penalty
from beoskit.problems.choice import choose_problem
from beoskit.problems.labelled_objective import as_objective
from beoskit.problems.objective import Objective
from beoskit.training.copies import copy_at
from beoskit.training.descent import Status

_NAMES: dict[Equation, str] = {gradient_states: "gradient flow", central_states: "central flow"}
_BYTES_FOR_STEP = 1000
# From a higher ηλ, gradient descent makes a jump that no average describes.
_HIGHEST_START = 2.2


def gradient_flow(
    model: nn.Module | Objective,
    x: ArrayLike = None,
    y: ArrayLike = None,
    *,
    lr: float,
    steps: int,
    loss: Loss = "half_mse",
    penalty: Penalty | None = None,
    batch_size: int | None = None,
    compare: bool = False,
    progress: bool | str = False,
    seed: Seed = 0,
) -> Flow:
    """Follow ẇ = −lr ∇L from the model's parameters, for the time of `steps` of gradient descent.

    Descent follows this path until the sharpness reaches 2/lr, and `central_flow` from then on.

    Parameters:
        model: Any module, or an `Objective`, which brings its own data and loss.
        x, y, loss, penalty, batch_size: The data and the loss, as for `Hessian`.
        lr, steps, compare, progress, seed: As for `central_flow`.

    >>> import beoskit as bk
    >>> model = nn.Linear(1, 1, bias=False).double()
    >>> _ = nn.init.ones_(model.weight)
    >>> flow = bk.gradient_flow(model, [[1.0]], [0.0], lr=0.1, steps=10)
    >>> round(flow.network.weight.item(), 5)  # 1/e
    0.36788
    """
    objective = as_objective(model, x, y, loss, penalty, batch_size)
    return _integrate(gradient_states, objective, lr, steps, compare, progress, seed)


def central_flow(
    model: nn.Module | Objective,
    x: ArrayLike = None,
    y: ArrayLike = None,
    *,
    lr: float,
    steps: int,
    loss: Loss = "half_mse",
    penalty: Penalty | None = None,
    batch_size: int | None = None,
    compare: bool = False,
    progress: bool | str = False,
    seed: Seed = 0,
) -> Flow:
    """Follow the path about which full-batch gradient descent oscillates at the edge of stability.

    That is ẇ = −lr (∇L + ½∇⟨H, Σ⟩). The covariance Σ of the oscillation lies in the eigenvectors at
    the edge, and is just what keeps the sharpness at 2/lr. It warns of a model with kinks, such as
    ReLU's, where the flow mostly does not hold. Ctrl-C returns the steps so far.

    Parameters:
        model: Any module, or an `Objective`, which brings its own data and loss.
        x, y, loss, penalty, batch_size: The data and the loss, as for `Hessian`.
        lr: The step size of the descent that the flow describes.
        steps: The length of the flow, in steps of that descent.
        compare: Whether to run gradient descent alongside, and record the distance to its midpoint.
            At the edge, that descent starts with the oscillation that the flow predicts.
        progress: Whether to show a bar, or its title.
        seed: Decides the eigenvalue searches' random vectors.

    >>> import beoskit as bk
    >>> model = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False)).double()
    >>> _ = nn.init.constant_(model[0].weight, 1.3), nn.init.zeros_(model[1].weight)
    >>> last = bk.central_flow(model, [[1.0]], [2.0], lr=0.6, steps=20).history.iloc[-1]
    >>> round(float(0.6 * last.sharpness), 3), int(last["rank"])
    (2.0, 1)
    """
    objective = as_objective(model, x, y, loss, penalty, batch_size)
    return _integrate(central_states, objective, lr, steps, compare, progress, seed)


def _integrate(
    equation: Equation,
    objective: Objective,
    lr: float,
    steps: int,
    compare: bool,
    progress: bool | str,
    seed: Seed,
) -> Flow:
    import pandas as pd  # noqa: PLC0415 - slow to import

    lr, steps = positive_number("lr", lr), whole_number("steps", steps, least=0)
    require_memory(steps * _BYTES_FOR_STEP, f"A history of {steps:,} steps", "Lower steps.")
    problem = choose_problem(objective)
    if kinks := problem.kinks():
        _warn(
            f"The model or its loss has kinks ({', '.join(sorted(kinks))}), whose jumps a flow "
            "leaves out. At the edge it then mostly fails to follow gradient descent: check with "
            "compare=True, or use a smooth activation such as GELU."
        )
    seed = seed_number(seed)
    states = equation(problem, lr, seed)
    if compare:
        states = beside_descent(states, problem, lr, seed)
    with torch.inference_mode(False), torch.no_grad(), without_autocast(problem.device):
        with progress_bar(progress, steps, "step") as bar:
            rows, theta, error = _collect(itertools.islice(states, steps + 1), bar.update)
        network = copy_at(objective.model, list(objective._variables().values()), theta)

    history = pd.DataFrame(rows).rename_axis("step").reset_index()
    status: Status = "completed" if len(history) > steps else "stopped"
    if error:
        status = "diverged" if isinstance(error, NotFiniteError) else "stopped"
        _warn(f"The flow {status} after step {len(history) - 1}. {error}")
    if compare and history.distance.isna().any():
        _warn(f"Gradient descent diverged at step {history.distance.count()}. Lower lr.")
    if equation is central_states and lr * history.sharpness[0] > _HIGHEST_START:
        _warn(
            f"The model's sharpness is {history.sharpness[0]:.3g}, well above 2/lr. Gradient "
            "descent leaves such a start in a jump that the flow cannot follow. Start after it."
        )
    return Flow(network, history, status, 2 / lr, _NAMES[equation])


def _collect(
    states: Iterator[FlowState], advance: Callable[[int], object]
) -> tuple[list[dict[str, float]], Tensor, InputError | None]:
    """Return the rows until the end, a failure or Ctrl-C, with the last one's parameters."""
    first = next(states)
    rows, reached, failure = [first.row], (0, first.theta), None
    try:
        for step, state in enumerate(states, 1):
            rows.append(state.row)
            reached = step, state.theta  # in one assignment, which Ctrl-C cannot split
            advance(1)
    except InputError as error:
        failure = error
    except KeyboardInterrupt:
        pass
    return rows[: reached[0] + 1], reached[1], failure


def _warn(message: str) -> None:
    warnings.warn(message, BeoskitWarning, stacklevel=4)
