"""TIFF, PNG and plain Zarr as outputs, against tifffile, imagecodecs and zarr-python."""

import json

import imagecodecs
import numpy as np
import pytest
import tifffile
import zarr
from support import TYPES, noise, read, voxfeed


def stored(folder, data, names):
    zarr.create_array(folder / "in.zarr", data=data, dimension_names=list(names))
    return folder / "in.zarr"


def check_tiff(folder, data, names):
    out = folder / "out.TIF"
    voxfeed("convert", stored(folder, data, names), out)
    expected = data.astype("u1") if data.dtype == bool else data
    with tifffile.TiffFile(out) as tiff:
        assert (tiff.series[0].axes, tiff.is_bigtiff) == (names.upper(), False)
        np.testing.assert_array_equal(tiff.asarray(), expected, strict=True)
        # tifffile reads a contiguous series at once, without looking at later directories.
        pages = np.stack([page.asarray() for page in tiff.pages])
        np.testing.assert_array_equal(pages.reshape(data.shape), expected)
    np.testing.assert_array_equal(read(out), expected, strict=True)
    assert json.loads(voxfeed("info", out, "--json"))["axes"] == names


@pytest.mark.parametrize("dtype", TYPES)
def test_tiffs_of_every_type_read_back(tmp_path, dtype):
    check_tiff(tmp_path, noise((5, 7, 3), dtype), "zyx")


@pytest.mark.parametrize(
    ("names", "shape"),
    [
        ("yx", (1, 1)),
        ("yx", (1301, 999)),
        ("cyx", (3, 1301, 999)),
        ("cyx", (40, 5, 4)),
        ("zyx", (3, 1301, 999)),
        ("czyx", (2, 3, 4, 5)),
        ("cyx", (1, 4, 5)),
        ("zyx", (1, 4, 5)),
        ("czyx", (1, 3, 4, 5)),
        ("czyx", (3, 1, 4, 5)),
    ],
)
def test_tiffs_keep_their_axes(tmp_path, names, shape):
    check_tiff(tmp_path, noise(shape, "u2"), names)


def test_a_tiff_past_4_gib_is_a_bigtiff(tmp_path):
    """Only the last corner has data, so the file is sparse."""
    data, out = noise((2, 30, 40), "u2"), tmp_path / "out.tiff"
    box = ["--origin", "-128,-4066,-4056", "--shape", "130,4096,4096"]
    voxfeed("read", stored(tmp_path, data, "zyx"), "-o", out, *box)
    with tifffile.TiffFile(out) as tiff:
        assert (tiff.is_bigtiff, tiff.series[0].shape) == (True, (130, 4096, 4096))
        np.testing.assert_array_equal(tiff.pages[129].asarray()[-30:, -40:], data[1])
    np.testing.assert_array_equal(read(out, origin=[128, 4066, 4056], shape=data.shape), data)


@pytest.mark.parametrize("dtype", ["u1", "u2"])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_pngs_read_back(tmp_path, channels, dtype):
    data, out = noise((channels, 201, 333), dtype), tmp_path / "out.Png"
    voxfeed("convert", stored(tmp_path, data, "cyx"), out)
    decoded = imagecodecs.png_decode(out.read_bytes())
    np.testing.assert_array_equal(decoded, np.moveaxis(data, 0, -1).squeeze(), strict=True)
    np.testing.assert_array_equal(read(out), data.squeeze(), strict=True)


def test_one_slice_of_a_volume_may_be_a_png(tmp_path):
    data, out = noise((4, 5, 6), "u1"), tmp_path / "out.png"
    voxfeed("read", stored(tmp_path, data, "zyx"), "-o", out, "--origin=2,0,0", "--shape=1,5,6")
    np.testing.assert_array_equal(imagecodecs.png_decode(out.read_bytes()), data[2])


@pytest.mark.parametrize("name", ["out.NPY", "out.Zarr"])
def test_a_box_keeps_the_fill_value(tmp_path, name):
    path, out = tmp_path / "in.zarr", tmp_path / name
    zarr.create_array(path, shape=(70, 70), chunks=(8, 8), dtype="i2", fill_value=-5)[:8, :8] = 0
    voxfeed("read", path, "-o", out, "--origin", "-1,-1", "--shape", "600,600")
    expected = np.full((600, 600), -5, "i2")
    expected[1:9, 1:9] = 0
    actual = zarr.open_array(out)[:] if out.is_dir() else np.load(out)
    np.testing.assert_array_equal(actual, expected, strict=True)
