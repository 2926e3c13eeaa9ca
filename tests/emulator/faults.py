"""Small faults to plant in the CUDA kernels. Each spoils what a job has just written."""

from types import SimpleNamespace

import torch

from beoskit._kernels import backends


def _nudge(result):
    """Move the last entry by a thousandth of the largest."""
    result.view(-1)[-1] += 1e-3 * result.nan_to_num().abs().max()


def _flip(words):
    words[-1, -1] ^= 1


def _miscount(out, *, on_grid):
    if on_grid == (out.g.shape[1] > 1):
        out.counts[-1, -1, 1] += 1


# By the job's name, a function of its arguments.
FAULTS = {
    "pack: lost data": lambda points: points.packed[len(points.packed) // 2 :].zero_(),
    "project: an output": lambda points, theta, outputs, mask: _nudge(outputs),
    "project: a side": lambda points, theta, outputs, mask: _flip(mask),
    "transpose: a bit": lambda source, target: _flip(target),
    "mask_product: a sum": lambda points, mask, weights, sums: _nudge(sums),
    "group_sums: a sum": lambda points, theta, sums: _nudge(sums),
    "gradient: an entry": lambda points, theta, mask, slopes, result: _nudge(result),
    "curvature: a size": lambda out, labels: _nudge(out.sizes[:1]),
    "hessian_product: NaN": lambda curvature, vectors, products: products[-1, 0].fill_(torch.nan),
    "descend: a parameter": lambda objective, theta, velocity, rates, records: _nudge(theta),
    "halfspaces: g": lambda points, u, t, out: _nudge(out.g),
    "halfspaces: a count on a grid": lambda points, u, t, out: _miscount(out, on_grid=True),
    "orthogonalize: an entry": lambda basis, coefficients: _nudge(basis),
    "lanczos: a coefficient": lambda curvature, basis, coefficients: _nudge(coefficients),
    "combine: an entry": lambda coefficients, basis, combined: _nudge(combined),
}


def plant(monkeypatch, fault, dtype):
    """Spoil one job of the CUDA module, while the data last packed has this dtype."""
    module, job = backends.cuda_module(), fault.split(":")[0]

    class Kernels(module.Kernels):
        def packed_size(self, x):
            self.is_faulty = x.dtype == dtype
            return super().packed_size(x)

    def spoiled(kernels, *arguments):
        getattr(module.Kernels, job)(kernels, *arguments)
        if getattr(kernels, "is_faulty", True):
            FAULTS[fault](*arguments)

    setattr(Kernels, job, spoiled)
    faulty = SimpleNamespace(Kernels=Kernels, compiler=module.compiler)
    monkeypatch.setattr(backends, "cuda_module", lambda: faulty)
