"""The data sets of the study. Each draws n rows with a generator, or all that it has."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from pathlib import Path

import numpy as np
from sklearn import datasets
from sklearn.feature_extraction.image import extract_patches_2d

import beoskit as bk

Rng = np.random.Generator
Draw = Callable[[int, Rng], np.ndarray]


def synthetic() -> dict[str, Draw]:
    """Return laws that vary the dimension, the spectrum, the tails and the clustering."""
    k = np.arange(1, 101)
    return {
        "sphere, d = 5": partial(_sample, bk.Sphere(5)),
        "sphere, d = 20": partial(_sample, bk.Sphere(20)),
        "sphere, d = 100": partial(_sample, bk.Sphere(100)),
        "ball, d = 10": partial(_sample, bk.Ball(10)),
        "Gaussian, d = 3": partial(_sample, bk.Gaussian(3)),
        "Gaussian, variances 1/k": lambda n, rng: rng.normal(size=(n, 100)) / np.sqrt(k),
        "Gaussian, variances 1/k²": lambda n, rng: rng.normal(size=(n, 100)) / k,
        "Student's t, 3 degrees": lambda n, rng: rng.standard_t(3, (n, 20)),
        "sparse binary": lambda n, rng: rng.random((n, 60)) < 0.05,
        "20 lines": partial(_mixture, 1),
        "20 balls of dimension 4": partial(_mixture, 4),
        "20 tight clusters": _clusters,
    }


def real(fashion: Path) -> dict[str, Draw]:
    """Return scikit-learn's tables and photographs, and Fashion-MNIST from its idx files."""
    return {
        "diabetes": partial(_table, datasets.load_diabetes),
        "breast cancer": partial(_table, datasets.load_breast_cancer),
        "digits": lambda n, rng: rng.permutation(datasets.load_digits().data)[:n],
        "patches of china.jpg": partial(_patches, "china.jpg", 8),
        "patches of flower.jpg": partial(_patches, "flower.jpg", 4),
        "Fashion-MNIST": partial(_fashion, fashion, range(10), 28),
        "Fashion-MNIST, 7 × 7": partial(_fashion, fashion, range(10), 7),
        "trousers, 14 × 14": partial(_fashion, fashion, [1], 14),
        "sandals, 14 × 14": partial(_fashion, fashion, [5], 14),
        "bags, 14 × 14": partial(_fashion, fashion, [8], 14),
    }


def _sample(law: bk.Distribution, n: int, rng: Rng) -> np.ndarray:
    return law.sample(n, seed=rng).numpy()


def _mixture(m: int, n: int, rng: Rng) -> np.ndarray:
    return _sample(bk.BallMixture.random(50, m=m, components=20, seed=rng), n, rng)


def _clusters(n: int, rng: Rng) -> np.ndarray:
    return rng.choice(rng.normal(size=(20, 50)), n) + 0.2 * rng.normal(size=(n, 50))


def _table(load: Callable, n: int, rng: Rng) -> np.ndarray:
    """Its columns have different units, so each is standardised."""
    x = rng.permutation(load().data)[:n]
    return x / x.std(axis=0)


def _patches(name: str, side: int, n: int, rng: Rng) -> np.ndarray:
    photograph, seed = datasets.load_sample_image(name), rng.integers(2**31)
    patches = extract_patches_2d(photograph, (side, side), max_patches=n, random_state=seed)
    return patches.reshape(n, -1)


def _fashion(folder: Path, classes: Sequence[int], side: int, n: int, rng: Rng) -> np.ndarray:
    data = _read_fashion(folder)
    images = rng.choice(data.x.numpy()[np.isin(data.y.numpy(), classes)], n, replace=False)
    return images.reshape(n, side, 28 // side, side, -1).mean(axis=(2, 4)).reshape(n, -1)


@cache
def _read_fashion(folder: Path) -> bk.Dataset:
    images, labels = folder / "t10k-images-idx3-ubyte.gz", folder / "t10k-labels-idx1-ubyte.gz"
    return bk.read_dataset(images, labels=labels)
