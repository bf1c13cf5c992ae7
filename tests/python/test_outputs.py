"""Outputs keep their place, their missing voxels and their metadata, as other tools see them."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
import rasterio
import tifffile
import zarr
from ome_zarr.io import parse_url
from ome_zarr.reader import Reader
from ome_zarr_models import open_ome_zarr
from rasterio import Affine
from support import apply, check, info, noise, recipe, voxfeed
from test_tiff_dialects import MAP, Z_SCORE, gdal
from test_zarr_dialects import pyramid

OWN_CRS = "+proj=laea +lat_0=52 +lon_0=11.5 +x_0=1000 +ellps=GRS80 +units=m"
MAPS = [MAP, {"crs": OWN_CRS, "transform": MAP["transform"] @ Affine.rotation(30)}]


def heights():
    pixels = (150 + 10 * noise((1, 37, 46), "f4")).round()
    pixels[..., :21] = -9999
    return pixels


@pytest.mark.parametrize("is_point", [False, True])
@pytest.mark.parametrize("place", MAPS, ids=["north up", "turned"])
@pytest.mark.parametrize(
    ("line", "moved", "nodata"),
    [
        ("read in.tif -o out.tif --origin 5,-3 --shape 10,40", Affine.translation(-3, 5), -9999),
        (
            "read in.tif -o out.tif --origin 0.5,0.5 --shape 9,9 --axes 2,0,0,2",
            Affine.scale(2),
            np.nan,
        ),
        ("convert in.tif out.tif", Affine.identity(), -9999),
        ("label in.tif -o out.tif", Affine.identity(), None),
        ("apply z.toml in.tif -o out.tif", Affine.identity(), np.nan),
        ("apply flip.toml in.tif -o out.tif", Affine(-1, 0, 46, 0, 1, 0), np.nan),
        (
            "read in.tif -o box.zarr --origin 5,3 --shape 9,9; read box.zarr -o out.tif",
            Affine.translation(3, 5),
            -9999,
        ),
        (
            "convert in.tif all.zarr --levels 2; read all.zarr --level 1 -o out.tif",
            Affine.scale(2),
            -9999,
        ),
    ],
)
def test_gdal_sees_a_map_moved_to_its_box(line, moved, nodata, place, is_point):
    with rasterio.open(gdal(heights(), nodata=-9999, **place), "r+") as file:
        file.update_tags(AREA_OR_POINT="Point" if is_point else "Area")
    Path(recipe(Z_SCORE)).rename("z.toml")
    Path(recipe("{ op = 'flip', axes = ['x'] }")).rename("flip.toml")
    for command in line.split(";"):
        voxfeed(*command.split())
    with rasterio.open("in.tif") as source, rasterio.open("out.tif") as out:
        assert out.crs == source.crs
        assert out.transform.almost_equals(source.transform @ moved, 1e-6)
        np.testing.assert_equal(out.nodata, nodata)


@pytest.mark.parametrize("kind", ["byte mask", "float mask", "alpha"])
def test_a_mask_survives_every_copy(kind):
    pixels, valid = (
        noise((4, 20, 30), "f4" if kind == "float mask" else "u1"),
        noise((20, 30), "bool"),
    )
    if kind == "alpha":
        pixels[3] = 255 * valid
    options = (
        {"photometric": "rgb", "alpha": "yes"}
        if kind == "alpha"
        else {"photometric": "minisblack", "mask": valid}
    )
    gdal(pixels, **options, **MAP)
    voxfeed("read", "in.tif", "-o", "box.tif", "--origin", "2,3", "--shape", "15,20")
    box, expected = (
        rasterio.open("box.tif").read(masked=True),
        rasterio.open("in.tif").read(masked=True),
    )
    assert box.dtype == pixels.dtype and box.tolist() == expected[:, 2:17, 3:23].tolist()

    voxfeed("convert", "in.tif", "out.zarr", "--levels", 2)
    np.testing.assert_array_equal(apply("out.zarr"), apply("in.tif"))
    means = (
        expected[:3]
        .reshape(3, 10, 2, 15, 2)
        .transpose(0, 1, 3, 2, 4)
        .reshape(3, 10, 15, 4)
        .mean(-1)
    )
    means = means if kind == "float mask" else np.floor(means + 0.5)
    np.testing.assert_allclose(
        apply("out.zarr", flags=["--level", 1])[:3], means.filled(np.nan), atol=1e-6
    )


def test_a_pyramid_leaves_the_nodata_out():
    pixels = heights()[:, :36]
    voxfeed("convert", gdal(pixels, nodata=-9999, **MAP), "out.zarr", "--levels", 2)
    means = np.ma.masked_equal(pixels, -9999).reshape(18, 2, 23, 2).mean((1, 3))
    np.testing.assert_array_equal(zarr.open("out.zarr/1")[:], means.filled(-9999))
    assert info("out.zarr", "--level", 1)["nodata"] == -9999


@pytest.mark.parametrize("shape", [(1, 5, 20, 30), (3, 5, 20, 30), (2, 1, 20, 30)])
def test_imagej_sees_the_voxel_size_and_the_origin(shape):
    data = noise(shape, "u2")
    names = {"channels": [{"label": f"µ={channel}\n"} for channel in range(shape[0])]}
    pyramid("in.zarr", [data], [[1, 2.5, 0.325, 1 / 3]], "czyx", omero=names)
    voxfeed("read", "in.zarr", "-o", "out.tif", "--origin", "0,4,6", "--shape", f"{shape[1]},9,9")
    with tifffile.TiffFile("out.tif") as file:
        expected = {"unit": "um", "spacing": 2.5, "yorigin": -4, "xorigin": -6}
        assert file.imagej_metadata.items() >= expected.items()
        assert file.pages[0].resolution == pytest.approx((3, 1 / 0.325), rel=1e-9)
        # ImageJ itself takes the channels first, whatever `order` says.
        pages = np.stack([page.asarray() for page in file.pages])
        assert "order" not in file.imagej_metadata
        np.testing.assert_array_equal(pages, data[..., 4:13, 6:15].swapaxes(0, 1).reshape(-1, 9, 9))
    check("out.tif", data[..., 4:13, 6:15])
    found = info("out.tif")
    assert (
        found["offset"] == [0, 1.3, 2]
        and found["channel_names"] == info("in.zarr")["channel_names"]
    )


def test_convert_keeps_all_time_points_unless_one_is_chosen():
    data = noise((5, 3, 2, 6, 8), "u2")
    tifffile.imwrite("in.tif", data, imagej=True, metadata={"axes": "TZCYX", "finterval": 0.5})
    expected = data.transpose(0, 2, 1, 3, 4)
    for out in ["out.zarr", "out.tif", "out.npy"]:
        voxfeed("convert", "in.tif", out, *["--levels", 2] * out.endswith("zarr"))
    np.testing.assert_array_equal(np.load("out.npy"), expected)
    np.testing.assert_array_equal(tifffile.imread("out.tif"), data)
    np.testing.assert_array_equal(zarr.open("out.zarr/0")[:], expected)
    [image] = open_ome_zarr(zarr.open_group("out.zarr")).ome_attributes.multiscales
    assert (image.axes[0].unit, image.datasets[0].coordinateTransformations[0].scale[0]) == (
        "second",
        0.5,
    )

    voxfeed("convert", "in.tif", "one.zarr", "--time", 3, "--levels", 2)
    for level in "01":
        np.testing.assert_array_equal(
            zarr.open(f"one.zarr/{level}")[:], zarr.open(f"out.zarr/{level}")[3]
        )


def annotated_image():
    window = {"min": 0, "max": 255, "start": 3, "end": 99.5}
    channels = [{"label": name, "color": "FF0000", "window": window} for name in ["DAPI", "GFP"]]
    pyramid(
        "in.zarr",
        [noise((2, 4, 8, 8), "u1")],
        [[1, 2, 0.5, 0.5]],
        "czyx",
        omero={"channels": channels},
    )
    zarr.create_group("in.zarr/labels", zarr_format=2, attributes={"labels": ["cells"]})
    ids = np.where(noise((4, 8, 8), "bool"), 1000, 7).astype("u4")
    colours = {
        "image-label": {"version": "0.4", "colors": [{"label-value": 7, "rgba": [1, 2, 3, 4]}]}
    }
    pyramid("in.zarr/labels/cells", [ids], [[2, 0.5, 0.5]], **colours)
    return ids


def test_convert_keeps_labels_and_channel_names():
    ids = annotated_image()
    for _ in range(2):
        voxfeed("convert", "in.zarr", "out.zarr", "--levels", 2)
    open_ome_zarr(zarr.open_group("out.zarr"))
    image, *_, cells = Reader(parse_url("out.zarr"))()
    assert image.metadata["channel_names"] == ["DAPI", "GFP"]
    assert image.metadata["coordinateTransformations"][1][0]["scale"] == [1, 4, 1, 1]
    np.testing.assert_array_equal(cells.data[0], ids)
    assert set(np.unique(cells.data[1].compute())) == {7, 1000} and 7 in cells.metadata["color"]

    voxfeed("convert", "in.zarr/labels/cells", "ids.zarr", "--levels", 2)
    np.testing.assert_array_equal(zarr.open("ids.zarr/1")[:], cells.data[1])
    voxfeed("convert", "in.zarr", "gfp.zarr", "--channels", 1)
    assert info("gfp.zarr")["channel_names"] == ["GFP"]


@pytest.mark.parametrize("node", ["1", "labels", "labels/cells", "labels/cells/0", ""])
def test_convert_never_drops_an_attribute_that_was_added(node, capfd):
    annotated_image()
    voxfeed("convert", "in.zarr", "out.zarr", "--levels", 2)
    zarr.open(f"out.zarr/{node}", mode="r+").attrs["checked"] = True
    with pytest.raises(subprocess.CalledProcessError):
        voxfeed("convert", "in.zarr", "out.zarr")
    assert "not replaced" in capfd.readouterr().err
    assert zarr.open(f"out.zarr/{node}", mode="r").attrs["checked"]


@pytest.mark.parametrize("name", ["real.npy", "real.zarr"])
def test_an_output_goes_through_a_link_and_keeps_its_mode(name):
    np.save("in.npy", noise((5, 6), "u1"))
    link, real = Path(name).with_stem("link"), Path("elsewhere", name)
    real.parent.mkdir()
    link.symlink_to(real)
    voxfeed("read", "in.npy", "-o", link, "--shape", "2,2")
    real.chmod(0o750)
    voxfeed("read", "in.npy", "-o", link)
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o750
    assert info(real)["shape"] == [5, 6] and os.listdir(real.parent) == [name]


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_a_photograph_keeps_its_colours_in_one_page():
    pixels = noise((20, 30, 3), "u1")
    tifffile.imwrite("in.tif", pixels, resolution=(300, 300))
    voxfeed("read", "in.tif", "-o", "out.tif")
    np.testing.assert_array_equal(rasterio.open("out.tif").read(), np.moveaxis(pixels, -1, 0))
    np.testing.assert_array_equal(tifffile.imread("out.tif"), np.moveaxis(pixels, -1, 0))
    assert info("out.tif")["voxel_size"] == info("in.tif")["voxel_size"]


def test_a_turned_volume_keeps_its_voxel_size_until_another_tool_corrects_it():
    pyramid("in.zarr", [noise((4, 5, 6), "u1")], [[4, 2, 1]])
    voxfeed("read", "in.zarr", "-o", "out.tif", "--shape", "6,5,4", "--axes", "0,0,1,0,1,0,1,0,0")
    voxfeed("convert", "out.tif", "out.zarr")
    [image] = Reader(parse_url("out.zarr"))()
    assert image.metadata["coordinateTransformations"][0][0]["scale"] == [1, 2, 4]
    assert info("out.zarr")["directions"] == [[0, 0, 1], [0, 1, 0], [1, 0, 0]]
    tifffile.tiffcomment(
        "out.tif", tifffile.tiffcomment("out.tif").replace("spacing=1", "spacing=7")
    )
    assert info("out.tif")["voxel_size"] == [7, 2, 4]


def test_labels_may_be_nested_or_absent(capfd):
    annotated_image()
    zarr.open_group("in.zarr/labels", mode="r+").attrs["labels"] = ["first/cells", "gone"]
    Path("in.zarr/labels/first").mkdir()
    Path("in.zarr/labels/cells").rename("in.zarr/labels/first/cells")
    for _ in range(2):
        voxfeed("convert", "in.zarr", "out.zarr")
    assert "`gone` is listed" in capfd.readouterr().err
    assert zarr.open_group("out.zarr")["labels"]["first"]["cells"]["0"].shape == (4, 8, 8)


def test_ids_that_we_wrote_are_known_as_ids_and_their_attributes_stay():
    np.save("in.npy", noise((8, 8), "u1"))
    voxfeed("apply", recipe(), "in.npy", "--labels", "-o", "ids.zarr")
    assert info("ids.zarr")["is_labels"]
    zarr.open("ids.zarr", mode="r+").attrs["checked"] = True
    with pytest.raises(subprocess.CalledProcessError):
        voxfeed("label", "in.npy", "-o", "ids.zarr")
