"""The derivative of g, with every point held on the side where it is.

Then the mass p and the mean m of a side are constant, and its margin is ±p (u·m − t)/‖u‖. So ‖u‖ g
is linear in (u, t), and its slopes give autograd every order of derivative.
"""

import torch
from torch import Tensor

from beoskit._base.devices import cast_like, to_float64
from beoskit._kernels.interface import Halfspaces


def weight_slopes(found: Halfspaces, n: int) -> Tensor:
    """Return the gradient of ‖u‖ g in [u, t], as a last axis of d + 1, for results with means.

    Where the two sides weigh the same each gives half, as in `torch.minimum`.
    """
    counts, side_g, means = found.counts, found.side_g, found.means
    assert counts is not None
    assert side_g is not None
    assert means is not None
    # The upper side's share, and the lower's negated.
    shares = (to_float64(side_g.flip(-1) - side_g).sign() + 1) / 2
    shares[..., 1].neg_()
    means = means.nan_to_num()  # of empty sides
    lengths = torch.linalg.vector_norm(to_float64(means), dim=-1)
    factors = cast_like(
        shares * (to_float64(counts) / n).square() * (1 + lengths.square()).sqrt(), means
    )
    return torch.cat([(factors[..., None] * means).sum(-2), -factors.sum(-1, keepdim=True)], -1)


def change_along(slopes: Tensor, u: Tensor, t: Tensor) -> Tensor:
    """Return zeros that have these slopes in u and t, to be added to values from the kernels."""
    u, t = cast_like(u - u.detach(), slopes), cast_like(t - t.detach(), slopes)
    return (slopes[..., :-1] * u).sum(-1) + slopes[..., -1] * t
