"""A user's two-layer network as operations on the kernels, with every derivative in the parameters.

For a convolution, let T_ik be the mean over image i's patches of [p, −1] where neuron k is active.
Then that neuron's pooled activation is [w_k, b_k]·T_ik. T is constant between kinks, so autograd
through that product gives every derivative, and none of them touches a patch.
"""

from collections.abc import Iterator
from contextlib import nullcontext

import torch
from torch import Tensor

from beoskit._base.checks import require_memory
from beoskit._base.devices import cast_like, is_autocast_on
from beoskit._base.waiting import is_capturing
from beoskit._kernels import ops
from beoskit._kernels.backends import using_backend
from beoskit._kernels.differentiable import are_ordinary_tensors, packed_for_training, two_layer
from beoskit._kernels.interface import Points
from beoskit.two_layer.description import TwoLayer
from beoskit.two_layer.window import Window

# Patches are cut and packed about this many numbers at a time, and kept if all are within a budget.
_NUMBERS_AT_ONCE, _NUMBERS_KEPT = 1 << 22, 1 << 24
# T of more numbers than this is avoided where the activations would be fewer.
_SMALL_SUMS = 1 << 24


class KernelForward:
    """Runs a network's forward pass on the kernels, or with `on_torch` on the torch backend."""

    def __init__(self, network: TwoLayer, *, on_torch: bool = False) -> None:
        self._network, self._on_torch = network, on_torch
        self.why_not: str | None = None
        """Why some inputs have gone through the model's own layers."""
        self._images: _Images | None = None
        self._expected: tuple[Tensor | None, Points | None] = None, None

    @staticmethod
    def serves(network: TwoLayer) -> bool:
        """Say whether the kernels gain on the model's own layers, and give the same gradient."""
        gains = network.window is not None or network.is_dense_scalar
        return gains and not network.gradient_hooks

    def __call__(self, input: Tensor) -> Tensor:
        """Return the model's outputs."""
        network, window = self._network, self._network.window
        (w, b, v), beta = network.weights(), network.parts.beta
        if window is None:
            return self._dense(input, w, b, v[:, 0], beta)
        x = cast_like(input, w)
        if why_not := self._obstacle(x, w):
            self.why_not = why_not
            outputs: Tensor = type(network.model).forward(network.model, x)
            return outputs
        if _are_few_patches(window, x, w):
            return two_layer(window.patches(x), w, b, v[:, 0], beta).mean(1, keepdim=True)
        if self._images is None or not self._images.are(x):
            self._images = None  # to make room
            self._images = _Images(x, window, w.shape[1], on_torch=self._on_torch)
        neurons = torch.cat([w, b[:, None]], 1)
        pooled = torch.bmm(neurons[:, None], self._images.sums(neurons.detach())).squeeze(1)
        # Matrix products are several times quicker with the images along the rows. Passing through
        # a flat view gives the gradients that layout too.
        outputs = (v.T @ pooled).view(-1).view(-1, len(x)).T.contiguous()
        return outputs if beta is None else outputs + beta

    def expect(self, rows: Tensor) -> None:
        """Pack the rows that a dense network will get at every step. They must not change."""
        if self._network.window is None:
            w, b, v = self._network.weights()
            self._expected = rows, packed_for_training(self._as_matrix(rows, w), w, b, v[:, 0])

    def _as_matrix(self, rows: Tensor, w: Tensor) -> Tensor:
        return cast_like(rows.flatten(1) if self._network.flattens else rows, w)

    def _dense(self, rows: Tensor, w: Tensor, b: Tensor, v: Tensor, beta: Tensor | None) -> Tensor:
        points = self._expected[1] if rows is self._expected[0] else None
        outputs = two_layer(points.x if points else self._as_matrix(rows, w), w, b, v, beta, points)
        return outputs[..., None] if self._network.adds_bias else outputs

    def _obstacle(self, x: Tensor, w: Tensor) -> str | None:
        assert self._network.window is not None
        if not self._network.takes(x):
            return "x is not a batch of images that fit the convolution"
        if x.requires_grad:
            return "x requires a gradient"
        if not are_ordinary_tensors(x, w) or is_autocast_on(x.device) or is_capturing(x.device):
            return "the convolution is in half precision, or under a transform"
        if self._network.outputs > 1 and _are_few_patches(self._network.window, x, w):
            return "an image has fewer patches than a patch has numbers"
        return None


def _are_few_patches(window: Window, x: Tensor, w: Tensor) -> bool:
    return window.count(x) <= w.shape[1] and len(x) * w.numel() > _SMALL_SUMS


class _Images:
    """A batch of images, with their packed patches if those are few, and their last sums."""

    def __init__(self, x: Tensor, window: Window, dim: int, *, on_torch: bool) -> None:
        self._x, self._window, self._on_torch = x.clone(), window, on_torch
        numbers = window.count(x) * (dim + 1)
        self._parts = self._x.split(max(_NUMBERS_AT_ONCE // numbers, 1))
        self._kept = list(self._packed()) if len(x) * numbers <= _NUMBERS_KEPT else None
        self._last: tuple[Tensor, Tensor] | None = None

    def are(self, x: Tensor) -> bool:
        return x.dtype == self._x.dtype and torch.equal(x, self._x)

    def sums(self, neurons: Tensor) -> Tensor:
        """Return T as (K, m + 1, n), for rows [w_k, b_k]."""
        if self._last is not None and torch.equal(neurons, self._last[0]):
            return self._last[1]
        self._last, rows = None, len(self._x)
        what, remedy = f"A convolution's sums for {rows:,} images", "Give a smaller batch_size."
        require_memory(rows * neurons.nbytes, what, remedy, neurons.device)
        unused = neurons.new_zeros(len(neurons) + 1)
        theta = torch.cat([neurons[:, :-1].flatten(), neurons[:, -1], unused])
        counts = list(map(len, self._parts))
        found = map(ops.group_sums, self._kept or self._packed(), [theta] * len(counts), counts)
        if len(counts) == 1:
            sums = next(found)
        else:
            sums = neurons.new_empty((*neurons.shape, rows))
            for part, own in zip(sums.split(counts, 2), found, strict=True):
                part.copy_(own)
        self._last = neurons, sums
        return sums

    def _packed(self) -> Iterator[Points]:
        for part in self._parts:
            with using_backend("torch") if self._on_torch else nullcontext():
                points = ops.pack(self._window.patches(part).flatten(0, 1))
            yield points
