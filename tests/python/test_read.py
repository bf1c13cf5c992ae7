"""`voxfeed read` against zarr-python and SciPy."""

import json

import numpy as np
import pytest
import zarr
from scipy import ndimage
from scipy.spatial.transform import Rotation
from support import TYPES, check_boxes, noise, read, voxfeed


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("dtype", TYPES)
def test_boxes_of_every_type_equal_zarr_pythons(tmp_path, version, dtype):
    path = tmp_path / "in.zarr"
    array = zarr.create_array(
        path,
        shape=(37, 41, 70),
        chunks=(13, 17, 33),
        dtype=dtype,
        fill_value=1,
        zarr_format=version,
    )
    array[:20] = noise((20, 41, 70), dtype)
    check_boxes(path, array[:], 3, fill=1)


@pytest.mark.parametrize(
    "options",
    [
        {"zarr_format": 2, "compressors": None},
        {"zarr_format": 2, "compressors": None, "order": "F"},
        {"zarr_format": 2, "compressors": None, "dtype": ">u2"},
        {"zarr_format": 2, "chunk_key_encoding": {"name": "v2", "separator": "/"}},
        {"compressors": None},
        {"compressors": None, "serializer": zarr.codecs.BytesCodec(endian="big")},
        {"compressors": zarr.codecs.BloscCodec()},
        {"compressors": [zarr.codecs.GzipCodec(), zarr.codecs.Crc32cCodec()]},
        {"filters": zarr.codecs.TransposeCodec(order=(2, 0, 1))},
        {"shards": (128, 64, 64)},
    ],
    ids=str,
)
def test_boxes_of_every_layout_equal_zarr_pythons(tmp_path, options):
    path = tmp_path / "in.zarr"
    options = {"dtype": "u2", "chunks": (64, 64, 64)} | options
    array = zarr.create_array(path, shape=(70, 66, 65), **options)
    array[:] = noise(array.shape, "u2")
    check_boxes(path, array[:], 3)


@pytest.mark.parametrize("names", ["yx", "cyx", "yxc", "czyx", "zyxc"])
def test_channels_come_first(tmp_path, names):
    path = tmp_path / "in.zarr"
    data = noise([{"c": 3, "z": 9, "y": 150, "x": 70}[name] for name in names], "i2")
    chunks = [{"c": 2, "z": 4, "y": 64, "x": 50}[name] for name in names]
    zarr.create_array(path, data=data, chunks=chunks, dimension_names=list(names))
    expected = np.moveaxis(data, names.index("c"), 0) if "c" in names else data
    check_boxes(path, expected, len(names.replace("c", "")))
    assert json.loads(voxfeed("info", path, "--json"))["shape"] == list(expected.shape)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(
    ("shape", "dtype"), [((5, 7), ">i2"), ((70, 60, 50), "<f4"), ((2, 3, 4, 5), "u1")]
)
def test_boxes_of_npy_files_equal_numpys(tmp_path, shape, dtype, order):
    data = np.asarray(noise(shape, dtype), order=order)
    np.save(tmp_path / "in.npy", data)
    check_boxes(tmp_path / "in.npy", data, min(len(shape), 3))


@pytest.mark.parametrize("dtype", ["bool", "u2", "f4"])
def test_zarr_python_opens_what_we_write(tmp_path, dtype):
    data = noise((2, 70, 5, 66), dtype)
    np.save(tmp_path / "in.npy", data)
    voxfeed("read", tmp_path / "in.npy", "-o", tmp_path / "out.zarr")
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "out.zarr")[:], data, strict=True)


@pytest.mark.parametrize("z", [0, 70_000])
@pytest.mark.parametrize("seed", range(4))
def test_rotated_boxes_match_scipy(tmp_path, seed, z):
    """The data ends where the array does, so boxes cross chunk borders and the array's edges."""
    rng = np.random.default_rng(seed)
    smooth = ndimage.gaussian_filter(rng.normal(size=(90, 80, 100)), 3)
    data = np.round(255 * (smooth - smooth.min()) / np.ptp(smooth)).astype("u1")
    path = tmp_path / "in.zarr"
    zarr.create_array(path, shape=(z + 90, 80, 100), chunks=(40, 48, 56), dtype="u1")[z:] = data

    shape, axes = np.array([96, 70, 110]), Rotation.random(rng=rng).as_matrix()
    origin = rng.uniform(30, 60, 3) - shape / 2 @ axes
    positions = origin[:, None] + axes.T @ np.indices(shape).reshape(3, -1)
    box = {"origin": origin + [z, 0, 0], "shape": shape, "axes": axes}

    def scipy(order):
        flat = ndimage.map_coordinates(data, positions, float, order=order, mode="grid-constant")
        return flat.reshape(shape)

    linear = read(path, **box)
    assert linear.dtype == np.float32
    assert 0.1 < np.mean(linear == 0) < 0.9
    np.testing.assert_allclose(linear, scipy(1), rtol=0, atol=0.005)
    # A position within 1e-7 of the middle between two voxels may round either way.
    is_clear = (np.abs(positions % 1 - 0.5) > 1e-7).all(axis=0).reshape(shape)
    nearest = read(path, "--interpolation", "nearest", **box)
    np.testing.assert_array_equal(nearest[is_clear], scipy(0)[is_clear])


def test_long_steps_over_a_large_shape_are_taken_in_pieces(tmp_path):
    """No two samples share a brick, and there are more than one batch may have."""
    path, shape = tmp_path / "in.zarr", (101, 100, 100)
    array = zarr.create_array(path, shape=(4001, 200, 200), chunks=(100,) * 3, dtype="u1")
    array[3900:] = noise((101, 200, 200), "u1")
    expected = np.zeros(shape, "u1")
    expected[:, :5, :5] = array[::40, ::40, ::40]
    sampled = read(path, "--interpolation", "nearest", shape=shape, axes=40 * np.eye(3))
    np.testing.assert_array_equal(sampled, expected, strict=True)
