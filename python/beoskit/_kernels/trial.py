"""Compares every job of a backend with the torch backend, on one small awkward problem.

The torch backend works on the host, so a card only copies and runs the kernels under trial: it
loads none of torch's own, which would take longer than the trial does.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from beoskit._base.devices import HOST, device_for
from beoskit._kernels import _cpu, plain
from beoskit._kernels.interface import (
    WORD_BITS,
    Curvature,
    DescentJob,
    Halfspaces,
    Points,
    StepRule,
    TermSizes,
)

# Each is ragged, and more than one tile of the kernels that it meets.
_ROWS, _DIM, _WIDTH, _LEVELS = 197, 37, 133, 67
_SIZE = _WIDTH * (_DIM + 2) + 1
_TIED, _GROUPS = 9, 3
# Enough vectors that a block of their product adds up its own splits: see csrc/cuda/tuning.h.
_BATCH = 64
# As a share of a result's largest entry.
_ALLOWED = {torch.float32: 1e-5, torch.float64: 1e-12}


def first_fault(
    kernels: _cpu.Kernels | plain.Kernels, device: torch.device, dtype: torch.dtype
) -> str | None:
    """Describe the first job whose answer is wrong, or return None if all are right."""
    expected = _Trial(plain.Kernels(), HOST, dtype).results()
    found = _Trial(kernels, device, dtype).results()
    for (job, rights), (_, answers) in zip(expected, found, strict=True):
        for right, answer in zip(rights, answers, strict=True):
            if not _agree(answer.cpu().numpy(), right.numpy(), _ALLOWED[dtype]):
                return f"{job} gave a wrong answer in {str(dtype).removeprefix('torch.')}"
    return None


def _agree(answer: np.ndarray, right: np.ndarray, allowed: float) -> bool:
    if right.dtype.kind == "i":  # masks and counts
        return np.array_equal(answer, right)
    with np.errstate(all="ignore"):
        return np.allclose(answer, right, 0, allowed * np.nanmax(np.abs(right)), equal_nan=True)


class _Trial:
    """The jobs as one backend runs them. Every backend gets the same random numbers."""

    def __init__(
        self, kernels: _cpu.Kernels | plain.Kernels, device: torch.device, dtype: torch.dtype
    ) -> None:
        self._kernels, self._device = kernels, device
        self._dtype: type = np.float32 if dtype == torch.float32 else np.float64
        self._rng = np.random.default_rng(0)
        x: np.ndarray = self._rng.normal(0.3, 1, (_ROWS, _DIM)).astype(self._dtype)
        w: np.ndarray = self._rng.normal(0, _DIM**-0.5, (_WIDTH, _DIM)).astype(self._dtype)
        # Each hyperplane passes within rounding of a point, and the first few exactly through it.
        x[:_TIED], w[:_TIED] = x[:_TIED].round(), np.sign(w[:_TIED]) / 4
        b = (w * x[:_WIDTH]).sum(1)
        self._x, self._w, self._b = x, w, b
        self._theta = np.hstack([w.ravel(), b, self._rng.normal(0, _WIDTH**-0.5, _WIDTH + 1)])

    def results(self) -> Iterator[tuple[str, list[Tensor]]]:
        """Yield each job's name and results, before any job that builds on them is run."""
        kernels, points, theta = self._kernels, self._pack(self._x), self._put(self._theta)

        outputs, by_neuron = self._blank(_ROWS, dtype=np.float64), self._mask(_WIDTH, _ROWS)
        kernels.project(points, theta, outputs, by_neuron)
        yield "pack or project", [outputs, by_neuron]

        by_point = self._mask(_ROWS, _WIDTH)
        kernels.transpose(by_neuron, by_point)
        yield "transpose", [by_point]

        coupling = self._blank(_WIDTH, _DIM + 1)
        kernels.mask_product(points, by_neuron, self._draw(_ROWS, size=1 / _ROWS), coupling)
        yield "mask_product", [coupling]

        of_groups = self._blank(_WIDTH, _DIM + 1, _GROUPS)
        kernels.group_sums(self._pack(self._x[: _ROWS // _GROUPS * _GROUPS]), theta, of_groups)
        yield "group_sums", [of_groups]

        gradient = self._blank(_SIZE)
        kernels.gradient(points, theta, by_neuron, self._draw(_ROWS), gradient)
        yield "gradient", [gradient]

        masks = self._mask(_WIDTH, _ROWS), self._mask(_ROWS, _WIDTH)
        coupling = self._blank(_WIDTH, _DIM + 1)
        sizes = self._blank(len(TermSizes._fields), dtype=np.float64)
        curvature = Curvature(points, theta, *masks, coupling, sizes, 2.0)
        kernels.curvature(curvature, self._draw(_ROWS))
        yield "curvature", [*masks, coupling, *sizes.split(1)]

        products = []
        for count in (1, _BATCH):
            products.append(self._blank(count, _SIZE))
            kernels.hessian_product(curvature, self._draw(count, _SIZE), products[-1])
        yield "hessian_product", products

        yield "descend", self._descend(points)
        yield "halfspaces", self._halfspaces(points, self._w, self._b[:, None])
        grid = self._b[:2, None] + (np.arange(_LEVELS) - _LEVELS // 2) / 4
        yield "halfspaces on a grid", self._halfspaces(points, self._w[:2], grid)
        yield "the projection's filter", self._sides_at_the_band()
        yield from self._basis_jobs(curvature)

    def _descend(self, points: Points) -> list[Tensor]:
        rule = StepRule(clip=0.5, momentum=0.5, nesterov=True, weight_decay=0.01)
        objective = DescentJob(points, self._draw(_ROWS), (True,) * 4, 2.0, rule)
        theta, velocity = self._put(self._theta), self._put(np.zeros(_SIZE))
        # Were the first step to move, rounding would decide the sides of the second.
        rates = self._put(np.array([0, 1]), np.float64)
        records = self._blank(2, 2, dtype=np.float64)
        self._kernels.descend(objective, theta, velocity, rates, records)
        return [theta, velocity, records]

    def _sides_at_the_band(self) -> list[Tensor]:
        """Set thresholds all through the filter's band and beyond, on both sides of some points.

        Every term has one sign and about one size, so rounding adds up and the band has no slack.
        If the card rounds worse than the band allows for, some point goes to the wrong side.
        """
        rows: np.ndarray = self._rng.uniform(1, 1.01, (4, 16)).astype(self._dtype)
        steps = np.finfo(self._dtype).eps * 2 ** np.arange(0, 12, 0.25)
        shifts = np.hstack([1 + steps, 1 - steps])
        u = rows[np.arange(len(shifts)) % len(rows)]
        t = (np.square(u, dtype=np.float64).sum(1) * shifts).astype(self._dtype)

        points, mask = self._pack(np.vstack([rows, -rows])), self._mask(len(u), 2 * len(rows))
        theta = self._put(np.hstack([u.ravel(), t, np.zeros(len(u) + 1)]))
        self._kernels.project(points, theta, self._blank(2 * len(rows), dtype=np.float64), mask)
        return [mask, self._halfspaces(points, u, t[:, None])[1]]

    def _pack(self, x: np.ndarray) -> Points:
        rows = self._put(x)
        points = Points(rows, self._blank(self._kernels.packed_size(rows), dtype=np.uint8))
        self._kernels.pack(points)
        return points

    def _halfspaces(self, points: Points, u: np.ndarray, t: np.ndarray) -> list[Tensor]:
        sides = (*t.shape, 2)
        out = Halfspaces(
            g=self._blank(*t.shape),
            counts=self._blank(*sides, dtype=np.int64),
            margins=self._blank(*sides),
            side_g=self._blank(*sides),
            means=self._blank(*sides, u.shape[1]),
        )
        self._kernels.halfspaces(points, self._put(u), self._put(t, np.float64), out)
        return out.parts()

    def _basis_jobs(self, curvature: Curvature) -> Iterator[tuple[str, list[Tensor]]]:
        known = np.cos(np.outer([1, 2], np.arange(_SIZE) + 0.5) * np.pi / _SIZE)  # orthogonal
        rows = np.vstack([known, known.sum(0) + self._rng.normal(size=_SIZE)])
        basis, coefficients = self._put(rows * (2 / _SIZE) ** 0.5), self._blank(3, dtype=np.float64)
        self._kernels.orthogonalize(basis, coefficients)
        yield "orthogonalize", [basis, coefficients]

        combined = self._blank(2, _SIZE)
        self._kernels.combine(self._put(self._rng.normal(size=(2, 3)), np.float64), basis, combined)
        yield "combine", [combined]

        # With a few eigenvalues far above the rest, the second step would magnify all rounding.
        curvature = replace(curvature, coupling=self._draw(_WIDTH, _DIM + 1, size=10))
        rows[1:] = 0
        basis, steps = self._put(rows * (2 / _SIZE) ** 0.5), self._put(np.zeros((2, 3)), np.float64)
        self._kernels.lanczos(curvature, basis, steps)
        yield "lanczos", [basis, steps]

    def _put(self, array: np.ndarray, dtype: type | None = None) -> Tensor:
        tensor = torch.from_numpy(array.astype(dtype or self._dtype, order="C"))
        return tensor.to(device_for(tensor.dtype, self._device))

    def _draw(self, *shape: int, size: float = 1) -> Tensor:
        return self._put(self._rng.normal(0, size, shape))

    def _blank(self, *shape: int, dtype: type | None = None) -> Tensor:
        """Return room for a result, filled so that an entry which is never written is wrong."""
        return self._put(np.full(shape, 99), dtype)

    def _mask(self, rows: int, inner: int) -> Tensor:
        return self._blank(math.ceil(inner / WORD_BITS), rows, dtype=np.int64)
