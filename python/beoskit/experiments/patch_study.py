"""The geometry of images' patches, beside that of the whole images."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from beoskit._base.arrays import convert
from beoskit._base.checks import whole_number
from beoskit._base.devices import HOST
from beoskit._base.errors import InputError
from beoskit._kernels.backends import resolve_device
from beoskit.experiments.comparison import compare_geometries
from beoskit.experiments.geometry_study import GeometrySettings, sample_rows
from beoskit.experiments.results import Results
from beoskit.geometry.scan import scan_halfspaces
from beoskit.storage.saved import as_channels
from beoskit.tables.dataset import Dataset
from beoskit.tables.images import image_shape
from beoskit.tables.transform import Standardizer
from beoskit.two_layer.window import patches

# In RMS norms.
_THRESHOLDS = np.linspace(0, 2, 21)
# Many points get fewer directions, down to a least number, to keep to this many multiply-adds.
_WORK, _LEAST_DIRECTIONS = 2e10, 100


def compare_with_patches(
    names: list[str], datasets: list[Dataset], settings: GeometrySettings, *, progress: bool
) -> Results:
    """Compare each file's images and their patches. g runs over all, and the rest over samples."""
    size = whole_number("--patch", settings.patch)
    images = [_images(name, data, size) for name, data in zip(names, datasets, strict=True)]
    titles, samples, counts, profiles = [], [], [], []
    for name, data, pictures in zip(names, datasets, images, strict=True):
        cut = _patch_rows(pictures, size)
        for title, rows in {f"{name}, whole": data, f"{name}, {size}×{size} patches": cut}.items():
            sample = sample_rows(rows, torch.arange(len(rows.x), device=HOST), settings)
            sample = data if rows is data else replace(sample, x=sample.x.double())
            if (sample.x == sample.x[0]).all():
                raise InputError(f"{title}: Every row is the same, so there is no geometry.")
            profiles.append(_profile(rows.x, sample.x, settings, progress and f"g: {title}"))
            titles.append(title)
            samples.append(sample)
            counts.append(len(rows.x))

    results = compare_geometries(titles, samples, settings, progress=progress)
    results.tables["comparison"]["rows"] = counts
    for place, file in enumerate(results.summary["files"]):
        file["rows"], (file["directions"], table) = counts[place], profiles[place]
        results.tables[f"{place + 1}/profile"] = table
    return results


def checked_image_shape(name: str, data: Dataset, size: int) -> tuple[int, ...]:
    """Return the shape that makes a row an image, which has room for a patch of this side."""
    shape = image_shape(data.x.numpy(), data._shape)
    if shape is None:
        raise InputError(
            f"--patch needs images, and the rows of {name} are not known to be any. Name a column "
            "of labels with --target, or save an array of shape (n, height, width) with numpy.save."
        )
    height, width = as_channels(data.x[:1], shape).shape[2:]
    if whole_number("--patch", size) > min(height, width):
        raise InputError(f"--patch is {size}, but the images of {name} are {height}×{width}.")
    return shape


def _images(name: str, data: Dataset, size: int) -> Tensor:
    """Return the rows as (n, channels, height, width)."""
    return convert(
        name, as_channels(data.x, checked_image_shape(name, data, size)), torch.float32, HOST
    )


def _patch_rows(images: Tensor, size: int) -> Dataset:
    cut = patches(images, size)
    note = (
        f"Each image has {cut.shape[1]:,} patches. They are numbered from 0, row by row within an "
        "image, and image by image."
    )
    x, names = cut.flatten(0, 1), list(map(str, range(cut.shape[2])))
    rows = torch.arange(len(x), device=HOST)
    return Dataset(x, None, names, None, rows, [note], _shape=(images.shape[1], size, size))


def _profile(
    x: Tensor, sample: Tensor, settings: GeometrySettings, progress: bool | str
) -> tuple[int, pd.DataFrame]:
    """Return how many directions were taken, and g along them on all the rows of `x`."""
    if settings.standardize:
        scaling = Standardizer.fit(sample)
        x = (x - scaling.x_shift.to(x.dtype)).div_(scaling.x_scale.to(x.dtype))
    x = convert("x", x, torch.float32, resolve_device(settings.device))
    norm = 1 if settings.standardize else sample.square().sum(1).mean().sqrt().item()
    count = min(settings.directions, max(int(_WORK / x.numel()), _LEAST_DIRECTIONS))
    scan = scan_halfspaces(
        x, norm * _THRESHOLDS, directions=count, kind="data", progress=progress, seed=settings.seed
    )
    return count, scan.to_frame().assign(directions="data", sample="data")
