"""Seeded random streams that leave the global generators alone."""

import zlib

import numpy as np

from beoskit._base.checks import whole_number


def generator(seed: int, purpose: str) -> np.random.Generator:
    """Return a stream that is independent of those of other purposes with the same seed."""
    entropy = [whole_number("seed", seed, least=0), zlib.crc32(purpose.encode())]
    return np.random.default_rng(entropy)


def unit_vectors(rng: np.random.Generator, n: int, dim: int) -> np.ndarray:
    """Draw n points uniformly from the unit sphere in `dim` dimensions."""
    points = rng.standard_normal((n, dim))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    return points
