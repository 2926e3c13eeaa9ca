"""Builds a network's modules anew, from its settings and its parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

from beoskit.two_layer.description import TwoLayer, TwoLayerBase

_SETTINGS = ("stride", "padding", "dilation", "padding_mode")


@dataclass(frozen=True)
class Layout:
    """The layers of a two-layer network, apart from its parameters. JSON can hold it."""

    adds_bias: bool
    flattens: bool
    convolution: dict[str, Any] | None

    @classmethod
    def of(cls, network: TwoLayer) -> Self:
        """Return the layout of a network."""
        first = network.model[0] if network.window else None
        settings = None if first is None else {name: getattr(first, name) for name in _SETTINGS}
        return cls(network.adds_bias, network.flattens, settings)

    def build(self, parts: Sequence[Tensor | None]) -> nn.Module:
        """Return plain modules whose w, b, v and β are these tensors, all trainable."""
        with torch.inference_mode(False):
            w, b, v, beta = (None if part is None else nn.Parameter(part.clone()) for part in parts)
        assert w is not None
        assert v is not None
        if not self.adds_bias:
            model = TwoLayerBase()
            for name, part in {"w": w, "b": b, "v": v, "beta": beta}.items():
                model.register_parameter(name, part)
            return model
        # On the meta device, the layers draw nothing from the global generator.
        hidden: nn.Module
        if self.convolution is None:
            hidden, between = nn.Linear(w.shape[1], len(w), device="meta"), []
        else:
            kind, pool = _CONVOLUTIONS[w.ndim]
            settings = {k: tuple(s) if type(s) is list else s for k, s in self.convolution.items()}
            hidden = kind(w.shape[1], len(w), tuple(w.shape[2:]), **settings, device="meta")
            between = [pool(1), nn.Flatten()]
        output = nn.Linear(len(w), len(v), device="meta")
        for layer, weight, bias in [(hidden, w, b), (output, v, beta)]:
            layer.register_parameter("weight", weight)
            layer.register_parameter("bias", bias)
        return nn.Sequential(*[nn.Flatten()] * self.flattens, hidden, nn.ReLU(), *between, output)


_CONVOLUTIONS: dict[int, Any] = {
    3: (nn.Conv1d, nn.AdaptiveAvgPool1d),
    4: (nn.Conv2d, nn.AdaptiveAvgPool2d),
}
