"""Any model as a function of its trainable parameters, held at one point."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from beoskit._base.arrays import convert
from beoskit._base.errors import InputError
from beoskit.problems.batches import model_inputs
from beoskit.problems.graphs import Parts


class ModelCopy:
    """Copies of a model's parameters, buffers and modes. The model itself is never changed."""

    def __init__(self, model: nn.Module, dtype: torch.dtype) -> None:
        self._model = model
        self._modes = {part: part.training for part in model.modules()}
        self._trainable = [name for name, part in model.named_parameters() if part.requires_grad]
        self.dtype = dtype
        with torch.inference_mode(False):
            self._parameters = {
                name: convert(f"The model's {name}", part.detach(), dtype, part.device).clone()
                for name, part in model.named_parameters()
            }
            self._buffers = {
                name: part.detach().to(dtype if part.is_floating_point() else part.dtype, copy=True)
                for name, part in model.named_buffers()
            }
        self.theta = tuple(self._parameters[name] for name in self._trainable)
        self._slots = _slots(model)

    def outputs(self, theta: Parts, x: Tensor) -> Tensor:
        """Run the model with these trainable parameters. Call it within `differentiable`."""
        # The model may write to its inputs and its buffers.
        x = model_inputs(self._model, x, self.dtype, theta[0].device).clone()
        buffers = {name: part.clone() for name, part in self._buffers.items()}
        given = self._parameters | dict(zip(self._trainable, theta, strict=True)) | buffers
        placed = {slot: given[name] for slot, name in self._slots.items()}
        outputs = torch.func.functional_call(self._model, placed, (x,), tie_weights=False)
        if not isinstance(outputs, Tensor):
            raise InputError(
                f"The model must return a tensor, not {type(outputs).__name__}. Wrap it."
            )
        return outputs

    def split(self, vectors: Tensor) -> Parts:
        """Return views of a vector, or of each row of a matrix, shaped as `theta`."""
        parts = vectors.split([leaf.numel() for leaf in self.theta], -1)
        return tuple(
            part.view(vectors.shape[:-1] + leaf.shape)
            for part, leaf in zip(parts, self.theta, strict=True)
        )

    @contextmanager
    def differentiable(self) -> Iterator[None]:
        """Allow second derivatives, which fused attention and cuDNN's recurrent layers lack.

        Afterwards each module has its own mode again, and no tensor that a forward pass left on it.
        """
        present = {part: dict(vars(part)) for part in self._modes}
        has_cudnn = torch.backends.cudnn.enabled
        try:
            for part, mode in self._modes.items():
                part.training = mode
            torch.backends.cudnn.enabled = has_cudnn and not any(
                isinstance(p, nn.RNNBase) for p in present
            )
            with torch.inference_mode(False), torch.enable_grad(), sdpa_kernel(SDPBackend.MATH):
                yield
        finally:
            torch.backends.cudnn.enabled = has_cudnn
            for part, attributes in present.items():
                vars(part).clear()
                vars(part).update(attributes)


def _slots(model: nn.Module) -> dict[str, str]:
    """Map each attribute that holds a parameter or buffer to the model's own name for that tensor.

    A layer that is used twice has two paths, and is listed by one. Given both, `functional_call`
    would take its own stand-ins for the originals, and leave them in the layer.
    """
    names = {id(part): name for name, part in [*model.named_parameters(), *model.named_buffers()]}
    return {
        slot: names[id(part)]
        for path, layer in model.named_modules()
        for members in (layer.named_parameters, layer.named_buffers)
        for slot, part in members(path, recurse=False, remove_duplicate=False)
    }
