"""Converts between matrices of zeros and ones, and the packed masks of interface.py."""

import functools

import torch
from torch import Tensor

from beoskit._kernels.interface import WORD_BITS
from beoskit._kernels.plain.tiles import point_tiles


def read(mask: Tensor, tile: slice, dtype: torch.dtype) -> Tensor:
    """Return a tile of a mask's columns as zeros and ones."""
    octets = mask[_words(tile)].T.flatten().contiguous().view(torch.uint8)
    bits = _bits_of_octets(dtype, mask.device).index_select(0, octets.int())
    return bits.view(mask.shape[1], -1)[:, : tile.stop - tile.start]


def count(mask: Tensor, tile: slice) -> Tensor:
    """Return how many ones each row has in a tile."""
    octets = mask[_words(tile)].view(torch.uint8)
    ones = (
        _bits_of_octets(torch.float32, mask.device).sum(1).index_select(0, octets.flatten().int())
    )
    return ones.view(octets.shape).sum(0).view(-1, 8).sum(1)


def write(mask: Tensor, tile: slice, bits: Tensor) -> None:
    """Store booleans as a tile of a mask's columns."""
    padded = torch.nn.functional.pad(bits.byte(), (0, -bits.shape[1] % WORD_BITS))
    places = torch.arange(8, dtype=torch.uint8, device=mask.device)
    octets = (padded.reshape(-1, 8) << places).sum(1, dtype=torch.uint8)
    mask[_words(tile)] = octets.view(torch.int64).view(len(bits), -1).T


def transpose(source: Tensor, target: Tensor) -> None:
    """Fill `target` with the transpose of `source`."""
    for tile in point_tiles(target.shape[1], source.shape[1], source):
        write(target[:, tile], slice(0, source.shape[1]), read(source, tile, torch.uint8).T)


def _words(tile: slice) -> slice:
    return slice(tile.start // WORD_BITS, -(-tile.stop // WORD_BITS))


@functools.cache
def _bits_of_octets(dtype: torch.dtype, device: torch.device) -> Tensor:
    bits = [[octet >> place & 1 for place in range(8)] for octet in range(256)]
    return torch.tensor(bits, dtype=dtype, device=device)
