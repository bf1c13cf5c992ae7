"""Zarr as xarray, bioformats2raw and older tools write it."""

import json
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import numpy as np
import pytest
import xarray
import zarr
from support import apply, check, feed, info, noise, read, voxfeed

pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning")


def edit(path, **changes):
    metadata = json.loads(Path(path).read_text()) | changes
    Path(path).write_text(json.dumps({k: v for k, v in metadata.items() if v is not ...}))


def pyramid(path, levels, scales, names="zyx", **attributes):
    kinds = {"t": "time", "c": "channel"}
    axes = [{"name": name, "type": kinds.get(name, "space")} for name in names]
    axes = [axis | {"unit": "micrometer"} if axis["type"] == "space" else axis for axis in axes]
    datasets = [
        {"path": str(number), "coordinateTransformations": [{"type": "scale", "scale": scale}]}
        for number, scale in enumerate(scales)
    ]
    attributes["multiscales"] = [{"version": "0.4", "axes": axes, "datasets": datasets}]
    group = zarr.create_group(path, zarr_format=2, attributes=attributes)
    for number, data in enumerate(levels):
        group.create_array(str(number), data=data)
    return path


@pytest.mark.parametrize(
    "names", ["z y x rgb", "z feature y x", "y x rgb", "wavelength y x", "t x y z m"]
)
def test_an_axis_beside_z_y_and_x_is_the_channels(names):
    names = names.split()
    array = xarray.DataArray(noise(range(2, 2 + len(names)), "u2"), dims=names)
    zarr.create_array("in.zarr", data=array.values, dimension_names=names)
    expected = array.isel(t=0, missing_dims="ignore").transpose(..., *"zyx", missing_dims="ignore")
    check("in.zarr", expected.values)
    assert info("in.zarr")["axes"].startswith("c")


@pytest.mark.parametrize("separator", "./")
@pytest.mark.parametrize("stated", [..., None])
def test_chunks_are_found_without_a_separator(separator, stated):
    data = noise((9, 6, 7), "u2")
    data[:4] = 0
    keys = {"name": "v2", "separator": separator}
    zarr.create_array(
        "in.zarr", data=data, chunks=(2, 3, 7), zarr_format=2, chunk_key_encoding=keys
    )
    edit("in.zarr/.zarray", dimension_separator=stated)
    check("in.zarr", data)
    assert voxfeed("label", "in.zarr", "-o", "out.npy", "--sparse") == b"components: 1\n"


@pytest.mark.parametrize("dtype", [">u1", "<u1", ">i1"])
def test_bytes_with_an_order_and_a_fill_of_a_float(dtype):
    data = noise((6, 7), dtype)
    zarr.create_array("in.zarr", data=data, zarr_format=2)
    edit("in.zarr/.zarray", dtype=dtype, fill_value=0.0)
    check("in.zarr", data)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize(
    "encoding",
    [
        {"dtype": "i2", "scale_factor": 0.01, "add_offset": 273.15, "_FillValue": -9999},
        {"dtype": "u1", "scale_factor": -0.25, "add_offset": 320.0, "_FillValue": 0},
        {"dtype": "f4", "_FillValue": -1e30},
        {"dtype": "f4", "missing_value": -9999.0},
    ],
    ids=str,
)
def test_what_xarray_has_packed(version, encoding):
    values = 280 + 3 * noise((20, 30), "f8")
    values[3:9, :7] = np.nan
    dataset = xarray.Dataset({"heat": (("y", "x"), values)})
    dataset.to_zarr("in.zarr", zarr_format=version, encoding={"heat": encoding})
    path, expected = "in.zarr/heat", xarray.open_zarr("in.zarr").heat.values.astype("f4")

    np.testing.assert_array_equal(apply(path), expected, strict=True)
    check(path, zarr.open(path)[:], "--stored")
    voxfeed("read", path, "-o", "stored.zarr", "--stored")
    voxfeed("convert", path, "stored.tif")
    voxfeed("convert", path, "pyramid.zarr")
    for copy in ["stored.zarr", "stored.tif", "pyramid.zarr"]:
        assert info(copy)["dtype"] == np.dtype(encoding["dtype"])
        np.testing.assert_array_equal(apply(copy), expected)
    by_xarray = xarray.open_zarr("pyramid.zarr", consolidated=False)["0"].values
    np.testing.assert_array_equal(by_xarray.astype("f4"), expected)
    if "scale_factor" in encoding:
        np.testing.assert_array_equal(read(path), expected, strict=True)
        voxfeed("convert", path, "values.npy")
        np.testing.assert_array_equal(np.load("values.npy"), expected, strict=True)
    voxfeed("label", path, "-o", "ids.npy", "--threshold", 281.004)
    assert ((np.load("ids.npy") > 0) == (expected > 281.004)).all()


def test_signed_bytes_that_netcdf_marks_as_unsigned():
    attributes = {"_Unsigned": "true", "scale_factor": 0.5, "_FillValue": -1}
    group = zarr.create_group("in.zarr")
    group.create_array(
        "v", data=noise((20, 30), "i1"), attributes=attributes, dimension_names=["y", "x"]
    )
    expected = xarray.open_zarr("in.zarr", consolidated=False).v.values.astype("f4")
    np.testing.assert_array_equal(read("in.zarr/v"), expected)


@pytest.mark.parametrize("is_strided", [False, True])
def test_levels_without_a_translation(is_strided):
    x = np.broadcast_to(np.arange(32, dtype="f4"), (8, 8, 32))
    coarse = x[::4, ::4, ::4] if is_strided else x.reshape(2, 4, 2, 4, 8, 4).mean((1, 3, 5))
    pyramid("in.zarr", [x, coarse], [[1, 1, 1], [4, 4, 4]])
    place = info("in.zarr", "--level", 1, *["--strided-levels"] * is_strided)
    assert (place["offset"][2] + place["voxel_size"][2] * np.arange(8) == coarse[0, 0]).all()


def test_a_scale_that_contradicts_the_shapes_is_refused(refusal):
    data = noise((9, 30, 31), "u1")
    pyramid("in.zarr", [data, data[::4, ::4, ::4], data[:1, :3, :3]], [[1] * 3, [1, 4, 4], [8] * 3])
    assert "along the z axis" in refusal("in.zarr", "--level", 1)
    check("in.zarr", data[:1, :3, :3], "--level", 2)


@pytest.mark.parametrize("is_listed", [False, True])
def test_bioformats2raw_numbers_its_images(is_listed):
    zarr.create_group("in.zarr", zarr_format=2, attributes={"bioformats2raw.layout": 3})
    images = [noise((1, 2, 3, 6, side), "u2") for side in (7, 9)]
    for number, data in enumerate(images):
        pyramid(f"in.zarr/{number}", [data], [[1] * 5], "tczyx")
    if is_listed:
        zarr.create_group("in.zarr/OME", zarr_format=2, attributes={"series": ["0", "1"]})
    check("in.zarr", images[0][0])
    check("in.zarr", images[1][0], "--series", 1)


def test_labels_of_length_1_hold_all_along_that_axis():
    image, ids = noise((3, 2, 5, 6, 7), "u2"), noise((1, 1, 1, 6, 7), "u1")
    pyramid("in.zarr", [image], [[1] * 5], "tczyx")
    zarr.create_group("in.zarr/labels", zarr_format=2, attributes={"labels": ["cells"]})
    labels = pyramid("in.zarr/labels/cells", [ids], [[1] * 5], "tczyx")
    batch = feed("in.zarr", (5, 6, 7), "--label", labels, "--time", 2)
    np.testing.assert_array_equal(batch["label"], np.broadcast_to(ids, (1, 1, 5, 6, 7)))


def test_labels_of_length_1_hold_at_a_coarser_level_too():
    image, ids = noise((12, 8, 8), "u2"), noise((1, 8, 8), "u1")
    pyramid("in.zarr", [image, image[::2, ::2, ::2]], [[2.5, 1, 1], [5, 2, 2]])
    pyramid("ids.zarr", [ids, ids[:, ::2, ::2]], [[1, 1, 1], [1, 2, 2]], **{"image-label": {}})
    batch = feed("in.zarr", (6, 4, 4), "--label", "ids.zarr", "--level", 1)
    assert (batch["label"] == ids[:, ::2, ::2]).all()


def test_gzip_chunks_that_are_served_with_their_content_encoding():
    class Handler(SimpleHTTPRequestHandler):
        def end_headers(self):
            if "/c/" in self.path:
                self.send_header("Content-Encoding", "gzip")
            super().end_headers()

    data = noise((9, 8), "u2")
    zarr.create_array("in.zarr", data=data, chunks=(5, 5), compressors=zarr.codecs.GzipCodec())
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        voxfeed("read", f"http://127.0.0.1:{server.server_port}/in.zarr", "-o", "out.npy")
        server.shutdown()
    np.testing.assert_array_equal(np.load("out.npy"), data)
