"""Products and norms that keep their precision, whatever the user has told torch."""

import torch
from torch import Tensor

from beoskit._base.devices import cast_like, to_float64
from beoskit._kernels.plain.tiles import MOST_TERMS, items_in_tile, slices

_FEW_PRODUCTS = 3


class Total:
    """A sum over tiles, in float64."""

    value: Tensor
    _is_empty = True

    def add(self, part: Tensor) -> None:
        """Add a tile's part. The first may become the sum's own memory."""
        self.value = to_float64(part) if self._is_empty else self.value.add_(to_float64(part))
        self._is_empty = False


def product(a: Tensor, b: Tensor, out: Tensor | None = None) -> Tensor:
    """Return the matrix product a @ b."""
    out = a.new_empty((a.shape[0], b.shape[1])) if out is None else out
    if a.dtype == torch.float32 and _may_round_factors(a.device):
        # The setting is the whole process's, so to switch it off would reach other threads.
        return out.copy_(cast_like(to_float64(a) @ to_float64(b), out))
    count = b.shape[0] // MOST_TERMS
    if not a.is_cpu and _FEW_PRODUCTS < count <= items_in_tile(out.numel(), a):
        # One launch serves all the runs of terms.
        whole = count * MOST_TERMS
        left, right = a[:, :whole].unflatten(1, (count, -1)), b[:whole].unflatten(0, (count, -1))
        parts = torch.bmm(left.transpose(0, 1), right, out=a.new_empty((count, *out.shape)))
        return torch.sum(parts, 0, out=out).addmm_(a[:, whole:], b[whole:])
    # Autocast leaves alone a call that is given `out`, or works in place.
    torch.mm(a[:, :MOST_TERMS], b[:MOST_TERMS], out=out)
    for run in slices(b.shape[0], MOST_TERMS)[1:]:
        out.addmm_(a[:, run], b[run])
    return out


def batched_product(a: Tensor, b: Tensor) -> Tensor:
    """Return a[i] @ b[i] for each i, in float64."""
    if a.dtype == torch.float32 and _may_round_factors(a.device):
        a, b = to_float64(a), to_float64(b)
    total = Total()
    for run in slices(b.shape[1], MOST_TERMS):
        out = a.new_empty((len(a), a.shape[1], b.shape[2]))
        total.add(torch.bmm(a[:, :, run], b[:, run], out=out))
    return total.value


def _may_round_factors(device: torch.device) -> bool:
    """Say whether torch is allowed to multiply float32 matrices in TF32 or bfloat16 there."""
    if device.type == "mps":
        return False
    if device.type == "cuda" and torch.cuda.get_device_capability(device) < (8, 0):
        return False
    if not hasattr(torch.backends, "fp32_precision"):  # before torch 2.9
        return torch.get_float32_matmul_precision() != "highest"
    library = torch.backends.cuda if device.type == "cuda" else torch.backends.mkldnn
    return library.matmul.fp32_precision not in ("none", "ieee")


def lengths(rows: Tensor) -> Tensor:
    """Return the norm of each row in float64, even where its square would not fit."""
    if rows.dtype == torch.float32:
        norms: Tensor = to_float64(rows).norm(dim=-1)
        return norms
    largest = rows.abs().amax(-1, keepdim=True).clamp_(min=torch.finfo(rows.dtype).tiny)
    return (rows / largest).square_().sum(-1).sqrt_() * largest[..., 0]


def offsets(u: Tensor, t: Tensor, centre: Tensor) -> Tensor:
    """Return t − u·centre for each row, beyond the precision of u: far out, the terms cancel."""
    if u.dtype == torch.float32:
        return to_float64(t) - to_float64(u) @ to_float64(centre)
    # The leading bits have products, and sums of those, that float64 holds exactly.
    u_high, centre_high = _leading_bits(u), _leading_bits(centre)
    low_terms = (u - u_high) * centre + u_high * (centre - centre_high)
    return t - (u_high * centre_high).sum(1) - low_terms.sum(1)


def _leading_bits(rows: Tensor) -> Tensor:
    """Round each row to about 20 bits of its largest entry."""
    pivot = (rows.abs().amax(-1, keepdim=True) * 2.0**33).nan_to_num_(posinf=0)
    return (rows + pivot) - pivot
