"""How much pure noise some inputs let gradient descent fit, and how much a stable network."""

import math
import threading
import warnings
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import torch
from torch import Tensor

from beoskit._base.arrays import ArrayLike, as_matrix, convert, working_dtype
from beoskit._base.checks import one_of, repeat_count, require_memory, whole_number
from beoskit._base.devices import HOST, cast_like
from beoskit._base.errors import BeoskitWarning
from beoskit._base.plotting import COLOURS, axes_to_draw_on, style_for
from beoskit._base.progress import progress_bar
from beoskit._base.randomness import Seed, generator
from beoskit._base.threads import using_threads
from beoskit.geometry.depth import halfspace_depth
from beoskit.geometry.hull import hull_distance
from beoskit.geometry.span import RowSpan
from beoskit.network import TwoLayerReLU
from beoskit.training.train import quiet_training, train
from beoskit.worst_case.search import StableSearch

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_T = TypeVar("_T")
_CLIP = 50.0
# The noise has a mean square of 1, so an error above this means that training blew up.
_BLOWN_UP = 2.0
_STEPS_BETWEEN_POLLS = 500
_AXES = {"distance": "Distance to the hull of the other rows", "depth": "Halfspace depth"}


@dataclass(frozen=True)
class Memorisation:
    """The result of `memorisation`. A row's share of the noise is f(x_i) y_i, where 1 is all."""

    descent: Tensor = field(repr=False)
    """(n,), each row's share that gradient descent fits, as a mean over the draws."""
    stable: Tensor = field(repr=False)
    """(n,), the same for the worst stable network."""
    descent_mean: float
    descent_error: float
    """The standard error of `descent_mean`, from the spread between the draws."""
    stable_mean: float
    stable_error: float
    _x: Tensor = field(repr=False)

    def plot(self, ax: "Axes | None" = None, *, by: str = "distance") -> "Axes":
        """Draw each row's shares of the noise against how isolated the row is.

        Where the stable network's share is near 1, stability restrains nothing.

        Parameters:
            ax: The axes to draw on. The default is a new figure.
            by: "distance" to the hull of the other rows, or halfspace "depth".
        """
        x, label = self._x, _AXES[one_of("by", by, _AXES)]
        places = halfspace_depth(x, x).value if by == "depth" else hull_distance(x).value
        ax = axes_to_draw_on(ax)
        with style_for(ax):
            draw_shares(ax, places.numpy(), self.descent.cpu().numpy(), self.stable.cpu().numpy())
            ax.set(xlabel=label, xscale="log" if by == "depth" else "linear")
        return ax


def draw_shares(ax: "Axes", places: ArrayLike, descent: ArrayLike, stable: ArrayLike) -> None:
    """Draw each row's two shares of the noise, at its place on the horizontal axis."""
    series = {"Gradient descent": descent, "Worst stable network": stable}
    for colour, (name, shares) in zip(COLOURS, series.items(), strict=False):
        ax.scatter(places, shares, s=9, color=colour, alpha=0.6, linewidths=0, label=name)
    ax.axhline(1, color="#bbbbbb", linewidth=0.8, zorder=0)
    ax.set(ylabel="Share of the row's noise fitted")
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, markerscale=1.5)


def memorisation(
    x: ArrayLike,
    *,
    lr: float,
    draws: int = 8,
    steps: int = 4000,
    width: int = 512,
    loss: str = "half_mse",
    progress: bool | str = False,
    seed: Seed = 0,
) -> Memorisation:
    """Label the rows ±1 at random, and measure how much of that two networks fit.

    One is trained by gradient descent, and the other is `worst_stable`'s. The inputs are used as
    they are, and their scale matters as much as `lr` does. The draws run side by side on the CPU,
    one on each of torch's threads.

    Parameters:
        x: The (n, d) inputs, with at most 4,000 rows.
        lr: The step size of descent, at which the other network is stable.
        draws: How many times to draw the labels.
        steps: The steps of descent. The first tenth are a warm-up, and gradients are clipped at 50.
        width: The neurons of the network that descent trains.
        loss: "half_mse", "mse" or "half_sse".
        progress: Whether to show a bar, or its title.
        seed: Decides the labels, the initial networks and the search.

    >>> import beoskit as bk
    >>> found = bk.memorisation(bk.Sphere(20).sample(30, seed=0), lr=0.4, draws=2, steps=1000)
    >>> round(found.descent_mean, 1), round(found.stable_mean, 1)
    (1.0, 1.0)
    """
    given = as_matrix("x", x)
    x = convert("x", given, working_dtype(given), HOST).clone()
    draws, steps = whole_number("draws", draws, least=2), repeat_count("steps", steps, least=0)
    width = whole_number("width", width)
    require_memory(draws * (32 * len(x) + 4096), f"Keeping {draws:,} draws", "Lower draws.")
    streams = generator(seed, "memorisation").spawn(draws)
    workers = min(torch.get_num_threads(), draws)
    with using_threads(1):
        search, span = StableSearch(x, lr, loss, at_once=workers), RowSpan(x)
        points = span.points(x)

    def draw(rng: np.random.Generator, poll: Callable[[], None]) -> Tensor:
        y = torch.from_numpy(rng.choice([-1.0, 1.0], len(x))).to(x.dtype)
        w, *others = TwoLayerReLU.random(x.shape[1], width, seed=rng, dtype=x.dtype).parameters()
        start = TwoLayerReLU(span.directions(w.detach()), *others)
        trained = _descend(start, points, y, poll, lr=lr, steps=steps, loss=loss)
        return torch.stack([trained, search.run(y, rng, None, poll).predict(x)]) * y

    descent, stable = torch.stack(_side_by_side(draw, streams, workers, progress), 1)
    descent = descent[descent.isfinite().all(1)]
    if lost := draws - len(descent):
        message = f"Descent blew up in {lost} of {draws} draws, which its shares leave out."
        warnings.warn(f"{message} Lower lr, or scale x down.", BeoskitWarning, stacklevel=2)
    rows = [
        cast_like(shares.mean(0), given.new_empty(0, dtype=x.dtype)) for shares in (descent, stable)
    ]
    return Memorisation(rows[0], rows[1], *_mean_and_error(descent), *_mean_and_error(stable), x)


def _descend(
    start: TwoLayerReLU,
    x: Tensor,
    y: Tensor,
    poll: Callable[[], None],
    *,
    lr: float,
    steps: int,
    loss: str,
) -> Tensor:
    """Return the outputs, as a mean over both phases of the oscillation. NaN is a blow-up."""
    outputs, network = [], start
    for count, warmup in ((steps, steps // 10), (1, 0)):
        with quiet_training():
            run = train(
                network, x, y, lr=lr, steps=count, loss=loss, clip=_CLIP, warmup=warmup,
                callback=lambda _: poll(), callback_every=_STEPS_BETWEEN_POLLS,
            )  # fmt: skip
        if run.status == "diverged":
            return y * math.nan
        network = run.network
        outputs.append(run.network.predict(x))
    both = torch.stack(outputs)
    return both.mean(0) if (both - y).square().mean() < _BLOWN_UP else y * math.nan


def _side_by_side(
    work: Callable[[np.random.Generator, Callable[[], None]], _T],
    streams: list[np.random.Generator],
    workers: int,
    progress: bool | str,
) -> list[_T]:
    """Run `work` for each stream. The function that it is given raises once the caller has left."""
    has_left = threading.Event()

    def poll() -> None:
        if has_left.is_set():
            raise CancelledError

    def alone(rng: np.random.Generator) -> _T:
        with using_threads(1):
            return work(rng, poll)

    results = []
    with (
        using_threads(1),
        ThreadPoolExecutor(workers) as pool,
        progress_bar(progress, len(streams), "draw") as bar,
    ):
        try:
            for result in pool.map(alone, streams):
                results.append(result)
                bar.update()
        finally:
            has_left.set()
    return results


def _mean_and_error(shares: Tensor) -> tuple[float, float]:
    means = shares.double().mean(1)
    error = means.std().item() / math.sqrt(len(means)) if len(means) > 1 else math.nan
    return means.mean().item(), error
