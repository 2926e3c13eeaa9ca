"""Recognises rows that are pictures."""

import math

import numpy as np

_LEAST_SIDE = 5
_CHANNELS = (1, 3, 4)
_ROWS_LOOKED_AT = 200
# Noise has a roughness of 1, and handwriting at 8 × 8 has 0.72.
_MOST_ROUGHNESS = 0.85


def as_images(x: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
    """Return the rows as (n, height, width, channels), or None if they are not pictures."""
    found = image_shape(x, shape)
    return None if found is None else _channels_last(x.reshape(-1, *found))


def image_shape(x: np.ndarray, shape: tuple[int, ...]) -> tuple[int, ...] | None:
    """Return the shape that makes a row a picture, given the one that it has in its file.

    Where the file has only columns, they are a square picture if that makes them smooth both down
    and across, which a time series is not.
    """
    if len(shape) > 1 and math.prod(shape) == x.shape[1]:
        return None if _channels_last(x.reshape(-1, *shape)) is None else shape
    grey, colour = math.isqrt(x.shape[1]), math.isqrt(x.shape[1] // 3)
    guesses = [(grey, grey), (colour, colour, 3), (3, colour, colour)]
    fitting = {g: _channels_last(x.reshape(-1, *g)) for g in guesses if math.prod(g) == x.shape[1]}
    rough = {guess: _roughness(each) for guess, each in fitting.items() if each is not None}
    return min(
        (g for g in rough if rough[g] < _MOST_ROUGHNESS), key=rough.__getitem__, default=None
    )


def _channels_last(images: np.ndarray) -> np.ndarray | None:
    if images.ndim == 3:
        images = images[..., None]
    if images.ndim == 4 and images.shape[3] not in _CHANNELS:
        images = np.moveaxis(images, 1, 3)
    fits = images.ndim == 4 and images.shape[3] in _CHANNELS
    return images if fits and min(images.shape[1:3]) >= _LEAST_SIDE else None


def _roughness(images: np.ndarray) -> float:
    """Compare how much touching pixels differ with how much those half a picture apart do."""
    images = images[:_ROWS_LOOKED_AT] - images[:_ROWS_LOOKED_AT].mean(axis=0)
    down, across, far = (
        float(np.abs(images - np.roll(images, shift, (1, 2))).mean())
        for shift in [(1, 0), (0, 1), (0, images.shape[2] // 2)]
    )
    return max(down, across) / far if far > 0 else math.inf
