"""What each operation is compared on: random input, a CT scan and a scroll's fiber mask."""

import os
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr
from scipy import ndimage
from scipy.spatial.transform import Rotation
from support import voxfeed

REAL_DATA = os.environ.get("VOXFEED_REAL_DATA")
SOURCES = ["random", "ct", "scroll"]
EACH_SOURCE = pytest.mark.parametrize("source", SOURCES)
EACH_RANK = pytest.mark.parametrize("rank", [2, 3])


@cache
def grey(source, rank):
    """Bytes, but for the scan's own type."""
    if source == "random":
        shape = [(67, 93), (13, 22, 37)][rank - 2]
        field = ndimage.gaussian_filter(np.random.default_rng(rank).normal(size=shape), 0.8)
        return np.interp(field, [field.min(), field.max()], [0, 255]).astype(np.uint8)
    if not REAL_DATA:
        pytest.skip("needs VOXFEED_REAL_DATA")
    if source == "ct":
        scan = tifffile.imread(Path(REAL_DATA, "fiberform-ct/fiberform.tif"))
        return scan[50] if rank == 2 else scan[20:52, 10:58, 30:94]
    cube = zarr.open_array(min(Path(REAL_DATA).glob("scroll-fibers/*/mask.zarr")), mode="r")
    return cube[128] if rank == 2 else cube[100:132, 90:138, 60:124]


def mask(source, rank):
    image = grey(source, rank)
    return image > image.mean()


def run(recipe, data, *flags):
    """`recipe` is the inside of a step's inline table, or a list of them."""
    steps = [recipe] if isinstance(recipe, str) else recipe
    Path("recipe.toml").write_text(f"step = [{', '.join(f'{{ {step} }}' for step in steps)}]")
    np.save("in.npy", data)
    voxfeed("apply", "recipe.toml", "in.npy", "-o", "out.npy", *flags)
    return np.load("out.npy")


def run_channels(recipe, channels):
    """A file cannot tell the channels of a 2D image from slices, unless it is a TIFF."""
    axes = "CYX" if channels.ndim == 3 else "CZYX"
    tifffile.imwrite("in.tif", channels, metadata={"axes": axes}, photometric="minisblack")
    Path("recipe.toml").write_text(f"step = [{{ {recipe} }}]")
    voxfeed("apply", "recipe.toml", "in.tif", "-o", "out.npy")
    return np.load("out.npy")


def assert_agrees(actual, expected):
    """Exactly for masks and integers, and else to 1e-4 of the range."""
    expected = np.asarray(expected)
    assert actual.shape == expected.shape
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4 * np.ptp(expected))
    else:
        np.testing.assert_array_equal(actual, expected)


def turned(seed=0, sides=(0.7, 0.9, 2.5)):
    """The affine of an oblique scan."""
    matrix = np.eye(4)
    matrix[:3, :3] = Rotation.random(rng=seed).as_matrix() * sides
    matrix[:3, 3] = [-120.25, 33.5, 810.125]
    return matrix
