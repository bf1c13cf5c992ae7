"""Files whose metadata says what their numbers mean: nodata, a place in the world, and ids."""

import csv
import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
import zarr
from rasterio import Affine
from scipy import ndimage
from support import apply, feed, recipe, voxfeed

NORTH_UP = Affine(10, 0, 500_000, 0, -10, 4_000_000)
Z_SCORE = "{ op = 'normalize', method = 'z_score' }"
LARGE = 864_691_135_000_000_001


def geotiff(path, pixels, transform=NORTH_UP, crs="EPSG:32633", nodata=None):
    height, width = pixels.shape
    with rasterio.open(
        path, "w", "GTiff", width, height, 1, crs, transform, pixels.dtype, nodata
    ) as file:
        file.write(pixels, 1)
    return path


def heights(dtype="f4", nodata=-9999):
    pixels = np.random.default_rng(0).uniform(100, 200, (48, 64)).astype(dtype)
    pixels[:, :21] = nodata
    return pixels


def ome_zarr(path, voxels, scale, units, translation=(0, 0, 0)):
    axes = [
        {"name": name, "type": "space", "unit": unit}
        for name, unit in zip("zyx", units, strict=True)
    ]
    transforms = [
        {"type": "scale", "scale": scale},
        {"type": "translation", "translation": translation},
    ]
    levels = [{"path": "0", "coordinateTransformations": transforms}]
    ome = {"version": "0.5", "multiscales": [{"axes": axes, "datasets": levels}]}
    zarr.open_group(path, attributes={"ome": ome}).create_array("0", data=voxels)
    return path


@pytest.mark.parametrize(("dtype", "nodata"), [("f4", -9999), ("u2", 65535), ("f8", np.nan)])
def test_nodata_enters_no_z_score_and_no_rotation(dtype, nodata):
    path = geotiff("heights.tif", heights(dtype, nodata), nodata=nodata)
    scores = apply(path, Z_SCORE)
    assert np.isnan(scores[:, :21]).all()
    np.testing.assert_allclose([scores[:, 21:].mean(), scores[:, 21:].std()], [0, 1], atol=1e-5)

    batch = feed(path, (48, 64), "--recipe", recipe(Z_SCORE), "--valid-masks")
    np.testing.assert_allclose(batch["image"][0, 0], np.nan_to_num(scores), atol=1e-5)
    np.testing.assert_array_equal(batch["image.valid"][0, 0], np.isfinite(scores))

    turned = apply(path, "{ op = 'affine', rotation = 17 }")
    present = ndimage.rotate(np.isfinite(scores), 17, reshape=False, order=0, mode="reflect")
    np.testing.assert_array_equal(np.isfinite(turned), present)
    assert 100 <= np.nanmin(turned) < np.nanmax(turned) <= 200


def test_a_nodata_can_be_declared(capfd):
    np.save("heights.npy", heights("i2"))
    assert np.isnan(apply("heights.npy", Z_SCORE, flags=["--nodata", -9999])).sum() == 48 * 21
    with pytest.raises(subprocess.CalledProcessError):
        apply("heights.npy", Z_SCORE, flags=["--nodata", 0.5])
    assert "int16 cannot hold the nodata 0.5" in capfd.readouterr().err


def test_a_fill_value_of_nan_spoils_no_batch():
    voxels = np.random.default_rng(0).normal(size=(20, 20, 20)).astype("f4")
    zarr.create_array("clean.zarr", data=voxels, chunks=(8, 8, 8), fill_value=np.nan)
    steps = recipe("{ op = 'affine', rotation = { uniform = [-90, 90] } }", Z_SCORE)
    images = feed("clean.zarr", (16, 16, 16), "--recipe", steps, samples=12)["image"]
    np.testing.assert_allclose(images.std(axis=(1, 2, 3, 4)), 1, atol=1e-4)
    padded = feed("clean.zarr", (24, 20, 20), "--valid-masks")
    np.testing.assert_array_equal(padded["image"][0, 0], np.pad(voxels, [(2, 2), (0, 0), (0, 0)]))
    assert padded["image.valid"].sum() == voxels.size


def test_two_reference_systems_are_refused_by_name(capfd):
    labels = geotiff("labels.tif", np.ones((48, 64), "u1"), crs="EPSG:32634")
    with pytest.raises(subprocess.CalledProcessError):
        feed(geotiff("heights.tif", heights()), (8, 8), "--label", labels)
    message = capfd.readouterr().err
    assert "EPSG:32633" in message
    assert "EPSG:32634" in message
    assert json.loads(voxfeed("info", labels, "--json"))["crs"] == "EPSG:32634"


@pytest.mark.parametrize(
    "in_pixels",
    [
        Affine.translation(3, -2),
        Affine(-1, 0, 64, 0, -1, 48),
        Affine(0, 1, 5, 1, 0, 0),
        Affine.translation(20.3, -9.1) @ Affine.rotation(30) @ Affine.scale(1.7),
    ],
)
def test_a_label_is_sampled_through_its_own_transform(in_pixels):
    ids = np.arange(1, 1 + 40 * 50, dtype="u2").reshape(40, 50)
    labels = geotiff("labels.tif", ids, NORTH_UP @ in_pixels)
    batch = feed(geotiff("heights.tif", heights()), (48, 64), "--label", labels, "--label-fill", -1)
    rows, columns = np.indices((48, 64)) + 0.5
    columns, rows = np.floor(~in_pixels @ (columns, rows)).astype(int)
    expected = np.pad(ids.astype(int), 1, constant_values=-1)[
        rows.clip(-1, 40) + 1, columns.clip(-1, 50) + 1
    ]
    np.testing.assert_array_equal(batch["label"][0, 0], expected)


def test_padding_along_z_leaves_a_flat_label_alone():
    ink = LARGE + np.arange(30, dtype="u8").reshape(5, 6)
    np.save("ink.npy", ink)
    np.save("layers.npy", np.ones((15, 5, 6), "u1"))
    flags = ["--label", "ink.npy", "--label-fill", -1]
    steps = recipe("{ op = 'crop_pad', shape = [32, 5, 8] }")
    batch = feed("layers.npy", (15, 5, 6), *flags, "--recipe", steps)
    expected = np.pad(ink.astype("i8"), [(0, 0), (1, 1)], constant_values=-1)
    np.testing.assert_array_equal(batch["label"].view("i8"), expected[None, None], strict=True)
    assert batch["image"].shape == (1, 1, 32, 5, 8)


def test_units_are_converted():
    ids = np.arange(4 * 6 * 8, dtype="u1").reshape(4, 6, 8)
    scan = ome_zarr("scan.zarr", np.zeros((4, 12, 12), "u1"), [2, 0.25, 0.25], ["micrometer"] * 3)
    units = ["millimeter", "nanometer", "nanometer"]
    labels = ome_zarr("labels.zarr", ids, [0.002, 500, 250], units, [0, 125, 1000])
    expected = np.pad(ids.repeat(2, axis=1), [(0, 0), (0, 0), (4, 0)])
    np.testing.assert_array_equal(
        feed(scan, (4, 12, 12), "--label", labels)["label"][0, 0], expected
    )


def test_a_ball_in_thick_slices_stays_a_ball():
    z, y, x = np.ogrid[-6:7, -24:25, -24:25]
    ball = (4 * z) ** 2 + y**2 + x**2 <= 16**2
    metadata = {"axes": "ZYX", "spacing": 4, "unit": "um"}
    tifffile.imwrite(
        "ball.tif", ball.astype("u1"), imagej=True, resolution=(1, 1), metadata=metadata
    )
    turned = apply("ball.tif", "{ op = 'affine', rotation = [0, 0, 30] }") > 0.5
    assert (turned & ball).sum() / (turned | ball).sum() > 0.85
    distances = apply("ball.tif", "{ op = 'distance_transform' }")
    np.testing.assert_allclose(distances, ndimage.distance_transform_edt(ball, (4, 1, 1)), 1e-6)


@pytest.mark.parametrize("dtype", ["i8", "u8"])
def test_large_ids_stay_exact(dtype):
    small = np.arange(12).repeat(5).reshape(12, 5).T // 4
    np.save("ids.npy", (LARGE + small).astype(dtype))
    cross = ndimage.generate_binary_structure(2, 1)
    for op, expected in [
        ("dilate", LARGE + ndimage.grey_dilation(small, footprint=cross)),
        ("morphological_gradient", ndimage.morphological_gradient(small, footprint=cross)),
    ]:
        result = apply("ids.npy", f"{{ op = '{op}' }}", flags=["--labels"])
        np.testing.assert_array_equal(result, expected.astype(dtype), strict=True)

    voxfeed("label", "ids.npy", "-o", "out.npy", "--multi-label", "--stats", "ids.csv")
    rows = csv.DictReader(Path("ids.csv").read_text().splitlines())
    assert [int(row["original_id"]) for row in rows] == [LARGE, LARGE + 1, LARGE + 2]


def test_a_recipe_gives_one_answer_with_and_without_a_named_result():
    image = np.random.default_rng(0).random((20, 20), "f4")
    np.save("in.npy", image)
    steps = "{ op = 'threshold', value = 0.2 }", "{ op = 'open' }"
    expected = ndimage.grey_opening(image > 0.2, footprint=ndimage.generate_binary_structure(2, 1))
    for flags in [], ["--result", "image"]:
        np.testing.assert_array_equal(apply("in.npy", *steps, flags=flags), expected)


def test_clahe_equalises_16_bits_within_their_range():
    image = (1000 + 39_000 * np.random.default_rng(0).random((64, 64)) ** 3).astype("u2")
    np.save("in.npy", image)
    result = apply("in.npy", "{ op = 'clahe' }")
    assert image.min() <= result.min() < result.max() <= image.max()
    assert np.median(result) > 2 * np.median(image)


@pytest.mark.parametrize(
    ("dtype", "level", "step"), [("f8", 1e9, 0.01), ("u4", 1e9, 1), ("f4", 1e20, 1e18)]
)
def test_a_z_score_keeps_the_detail_of_large_values(dtype, level, step):
    image = (level + step * np.arange(30).reshape(5, 6)).astype(dtype)
    np.save("in.npy", image)
    exact = image.astype("f8") - level
    np.testing.assert_allclose(
        apply("in.npy", Z_SCORE), (exact - exact.mean()) / exact.std(), atol=1e-5
    )
