"""`voxfeed read --surface` against SciPy."""

import itertools
import json
import subprocess

import imagecodecs
import numpy as np
import pytest
import tifffile
import zarr
from scipy import ndimage
from support import read, voxfeed

FILL = 9
SCALE = np.array([0.25, 0.125])
GRID = np.array([20, 14])


def smooth(shape, seed=0):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 3)
    return np.round(255 * (field - field.min()) / np.ptp(field)).astype("u1")


@pytest.fixture
def scan(tmp_path):
    data = smooth((60, 80, 100))
    zarr.create_array(tmp_path / "in.zarr", data=data, chunks=(32, 48, 40), fill_value=FILL)
    return tmp_path / "in.zarr", data


def sheet(folder, holes=(), scale=SCALE):
    """A wavy sheet that leaves the volume on one side, and its ZYX grid with NaN for holes."""
    v, u = np.indices(GRID)
    z = 30 + 9 * np.sin(u / 3) + 6 * np.cos(v / 4)
    points = np.stack([z, 3.3 + 3.7 * v + 0.4 * u, 2.1 + 7.9 * u + np.sin(v)], -1).astype("f4")
    for hole in holes:
        points[hole] = -1
    folder.mkdir()
    for name, plane in zip("zyx", np.moveaxis(points, -1, 0), strict=True):
        tifffile.imwrite(folder / f"{name}.tif", plane)
    # Python writes a bare NaN, as a tool does that takes the bounds over holes.
    meta = {"format": "tifxyz", "scale": scale[::-1].tolist(), "bbox": [[np.nan] * 3] * 2}
    (folder / "meta.json").write_text(json.dumps(meta))
    return folder, np.where(points < 0, np.nan, points).astype(float)


def bilinear(grid, origin, shape, scale=SCALE):
    """NaN where a corner of non-zero weight is a hole, or is outside."""
    index = (np.moveaxis(np.indices(shape), 0, -1) + origin) * scale
    result = np.zeros((*shape, 3))
    for corner in itertools.product([0, 1], repeat=2):
        at = np.floor(index).astype(int) + corner
        weight = np.prod(1 - np.abs(index - at), axis=-1, keepdims=True)
        is_inside = ((at >= 0) & (at < GRID)).all(axis=-1, keepdims=True)
        value = np.where(is_inside, grid[*np.moveaxis(at % GRID, -1, 0)], np.nan)
        result += np.where(weight > 0, weight * value, 0)
    return result


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def scipy(data, positions):
    is_hole = np.isnan(positions).any(axis=-1)
    positions = np.moveaxis(np.nan_to_num(positions), -1, 0)
    values = ndimage.map_coordinates(data, positions, float, 1, "grid-constant", FILL)
    return np.where(is_hole, FILL, values)


def check(actual, expected):
    assert (actual.dtype, actual.shape) == (np.float32, expected.shape)
    assert 0.01 < np.mean(expected == FILL) < 0.6
    np.testing.assert_allclose(actual, expected, rtol=0, atol=0.005)


def test_a_whole_surface_with_holes(tmp_path, scan):
    surface, grid = sheet(tmp_path / "s.tifxyz", holes=[(5, 5), (0, 0), np.s_[12:14, 8:]])
    expected = scipy(scan[1], bilinear(grid, [0, 0], (80, 112)))
    check(read(scan[0], "--surface", surface), expected[None])


@pytest.mark.parametrize(("layers", "step"), [(5, 1), (4, -2.5)])
def test_layers_of_a_window_lie_along_the_normal(tmp_path, scan, layers, step):
    surface, grid = sheet(tmp_path / "s.tifxyz")
    along_v, along_u = np.gradient(grid[..., ::-1], axis=(0, 1))
    normals = unit(np.cross(along_u, along_v))[..., ::-1]
    window = {"origin": [-3, 40], "shape": (50, 75)}
    depths = step * (np.arange(layers) - (layers - 1) / 2)[:, None, None, None]
    positions = bilinear(grid, **window) + depths * unit(bilinear(normals, **window))
    flags = ["--surface", surface, "--layers", layers, "--layer-step", step]
    check(read(scan[0], *flags, **window), scipy(scan[1], positions))


def test_a_surface_of_several_pieces(tmp_path, scan):
    scale = np.array([1 / 128, 1 / 128])
    surface, grid = sheet(tmp_path / "s.tifxyz", scale=scale)
    expected = scipy(scan[1], bilinear(grid, [0, 0], (2560, 1792), scale))
    check(read(scan[0], "--surface", surface), expected[None])


def test_a_surface_is_in_level_0_and_reads_every_channel(tmp_path):
    data = np.stack([smooth((60, 80, 100), seed) for seed in range(2)])
    zarr.create_array(tmp_path / "in.zarr", data=data, fill_value=FILL)
    voxfeed("convert", tmp_path / "in.zarr", tmp_path / "image.zarr")
    surface, grid = sheet(tmp_path / "s.tifxyz")
    positions = (bilinear(grid, [0, 0], (80, 112))[None] - 0.5) / 2
    coarse = zarr.open_group(tmp_path / "image.zarr")["1"][:]
    expected = np.stack([scipy(channel, positions) for channel in coarse])
    check(read(tmp_path / "image.zarr", "--surface", surface, "--level", 1), expected)


def test_one_layer_may_be_a_png(tmp_path, scan):
    surface, _ = sheet(tmp_path / "s.tifxyz")
    voxfeed("read", scan[0], "--surface", surface, "-o", tmp_path / "out.png")
    (nearest,) = read(scan[0], "--surface", surface, "--interpolation", "nearest")
    picture = imagecodecs.png_decode((tmp_path / "out.png").read_bytes())
    np.testing.assert_array_equal(picture, nearest, strict=True)


def test_a_surface_is_not_written_over(tmp_path, scan, capfd):
    surface, _ = sheet(tmp_path / "s.tifxyz")
    before = (surface / "x.tif").read_bytes()
    with pytest.raises(subprocess.CalledProcessError):
        voxfeed("read", scan[0], "--surface", surface, "-o", surface / "x.tif")
    assert "would change the surface" in capfd.readouterr().err
    assert (surface / "x.tif").read_bytes() == before


def test_a_surface_from_a_coarser_level_lies_in_level_0(tmp_path, scan):
    whole, coarse = sheet(tmp_path / "whole")[0], sheet(tmp_path / "coarse")[0]
    for name in "zyx":
        tifffile.imwrite(coarse / f"{name}.tif", tifffile.imread(whole / f"{name}.tif") / 4)
    meta = json.loads((coarse / "meta.json").read_text())
    meta["vc_open_data_source_coordinate_scale_factor"] = 4
    (coarse / "meta.json").write_text(json.dumps(meta))
    np.testing.assert_array_equal(*(read(scan[0], "--surface", it) for it in [whole, coarse]))


def test_a_z_of_0_and_only_the_first_page_of_a_mask_make_holes(tmp_path, scan):
    expected = read(scan[0], "--surface", sheet(tmp_path / "holes", [(5, 5), (9, 2)])[0])
    folder = sheet(tmp_path / "masked")[0]
    z, mask = tifffile.imread(folder / "z.tif"), np.full((2, *GRID), 255, "u1")
    z[5, 5] = mask[0, 9, 2] = mask[1] = 0
    tifffile.imwrite(folder / "z.tif", z)
    tifffile.imwrite(folder / "mask.tif", mask, metadata=None)
    np.testing.assert_array_equal(read(scan[0], "--surface", folder), expected)
