"""Cuts images and signals into the patches that a convolution sees."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from beoskit._base.arrays import ArrayLike, as_tensor, convert, working_dtype
from beoskit._base.checks import require_memory, whole_number
from beoskit._base.errors import InputError


@dataclass(frozen=True)
class Window:
    """A convolution's settings, with an entry for each axis that it slides along."""

    size: tuple[int, ...]
    stride: tuple[int, ...]
    dilation: tuple[int, ...]
    padding: tuple[tuple[int, int], ...]
    """The padding before and after each axis."""
    padding_mode: str = "zeros"

    @classmethod
    def of(cls, layer: nn.Conv1d | nn.Conv2d) -> Self:
        """Return the settings of a convolutional layer."""
        size, dilation = tuple(layer.kernel_size), tuple(layer.dilation)
        if isinstance(layer.padding, str):
            spans = [
                (k - 1) * d * (layer.padding == "same") for k, d in zip(size, dilation, strict=True)
            ]
            padding = tuple((span // 2, span - span // 2) for span in spans)
        else:
            padding = tuple((each, each) for each in layer.padding)
        return cls(size, tuple(layer.stride), dilation, padding, layer.padding_mode)

    def count(self, x: Tensor) -> int:
        """Return how many patches each row of (n, channels, ...) inputs has."""
        axes = zip(x.shape[2:], self.padding, self._spans, self.stride, strict=True)
        return math.prod(max((n + sum(pad) - span) // step + 1, 0) for n, pad, span, step in axes)

    def patches(self, x: Tensor) -> Tensor:
        """Return (n, J, m), with a patch's numbers in the order of a flattened filter's."""
        if any(map(any, self.padding)):
            mode = "constant" if self.padding_mode == "zeros" else self.padding_mode
            x = functional.pad(x, [each for pair in self.padding[::-1] for each in pair], mode)
        places = torch.arange(x[0].numel(), device=x.device).view(x.shape[1:])
        for axis, (span, step) in enumerate(zip(self._spans, self.stride, strict=True)):
            places = places.unfold(1 + axis, span, step)[..., :: self.dilation[axis]]
        places = places.movedim(0, len(self.size)).flatten(0, len(self.size) - 1).flatten(1)
        return x.flatten(1).gather(1, places.flatten().expand(len(x), -1)).view(-1, *places.shape)

    @property
    def _spans(self) -> list[int]:
        return [(k - 1) * d + 1 for k, d in zip(self.size, self.dilation, strict=True)]


def patches(
    images: ArrayLike, size: int | Sequence[int], stride: int | Sequence[int] = 1
) -> Tensor:
    """Return each image's J patches of m numbers, as (n, J, m). There is no padding.

    Patches go row by row, and a patch is ordered as a filter of `nn.Conv2d` is. Call `.flatten(0,
    1)` on the result to use all patches as data for g, depth or the hull.

    Parameters:
        images: (n, channels, height, width), or (n, height, width) for one channel. Signals are (n,
            channels, length) or (n, length).
        size: A patch's side, or a pair of them. For signals, give one entry, such as (3,).
        stride: The distance between patches, as a number or a pair.

    >>> import beoskit as bk
    >>> bk.patches([[[1, 2, 3], [4, 5, 6]]], 2).tolist()
    [[[1.0, 2.0, 4.0, 5.0], [2.0, 3.0, 5.0, 6.0]]]
    """
    x, sizes = as_tensor("images", images), _for_each_axis("size", size, 2)
    axes, given = len(sizes), tuple(x.shape)
    x = x[:, None] if x.ndim == axes + 1 else x
    strides = _for_each_axis("stride", stride, axes)
    if x.ndim != axes + 2 or len(strides) != axes or x.numel() == 0:
        raise InputError(
            f"images has shape {given}, which a size of {sizes} and a stride of {strides} do not "
            "fit. Give (n, channels, height, width), or (n, height, width)."
        )
    window = Window(sizes, strides, (1,) * axes, ((0, 0),) * axes)
    if not (count := window.count(x)):
        raise InputError(f"A patch of size {sizes} is larger than the images, of {given[-axes:]}.")
    x = convert("images", x, working_dtype(x), x.device)
    needed = (len(x) * x.element_size() + 8) * count * x.shape[1] * math.prod(sizes)
    require_memory(needed, f"Keeping {len(x) * count:,} patches", "Raise stride.", x.device)
    return window.patches(x)


def _for_each_axis(name: str, value: int | Sequence[int], axes: int) -> tuple[int, ...]:
    entries = value if isinstance(value, tuple | list) and value else [value] * axes
    return tuple(whole_number(name, each) for each in entries)
