"""Wide data in the coordinates of its own rows' span, where d no longer sets the cost."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, pad

from beoskit._base.threads import using_threads

# With fewer columns there is little time to save.
_LEAST_COLUMNS = 500


class RowSpan:
    """Turns (n, d) data so that only n columns are not zero, and keeps one more for all the rest.

    In that last column the rows are 0, and a direction has the length of its part outside the
    span. So inner products and lengths are kept, and with them g and each step of gradient descent.
    Given None, or data that is not wide, each map is the identity.
    """

    def __init__(self, x: Tensor | None) -> None:
        self._axes: Tensor | None = None
        self.outside = 0
        """The number of dimensions that the last column stands for."""
        if x is not None and x.shape[1] > max(2 * len(x), _LEAST_COLUMNS):
            with using_threads(1):
                self._axes = torch.linalg.qr(x.cpu().double().T).Q
            self.outside = x.shape[1] - len(x)

    def points(self, x: Tensor) -> Tensor:
        """Map data rows, which lie in the span, to its coordinates."""
        if self._axes is None:
            return x
        return pad(_product(x, self._axes), (0, 1)).to(x)

    def directions(self, u: Tensor) -> Tensor:
        """Map any vectors to the span's coordinates, with the rest as a length in the last."""
        if self._axes is None:
            return u
        inside, rest = _split(u, self._axes)
        return torch.cat([inside, rest.norm(dim=1, keepdim=True)], 1).to(u)

    def restore(self, u: Tensor, like: Tensor | None = None) -> Tensor:
        """Map vectors back. The part outside the span points as in `like`, or is zero."""
        if self._axes is None:
            return u
        restored = _product(u[:, :-1], self._axes.T)
        if like is not None:
            restored += u[:, -1:].cpu() * normalize(_split(like, self._axes)[1])
        return restored.to(u)


def _split(u: Tensor, axes: Tensor) -> tuple[Tensor, Tensor]:
    inside = _product(u, axes)
    return inside, u.cpu() - _product(inside, axes.T)


def _product(rows: Tensor, matrix: Tensor) -> Tensor:
    with using_threads(1):
        return rows.cpu().double() @ matrix
