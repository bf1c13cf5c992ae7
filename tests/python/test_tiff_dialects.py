"""TIFF and PNG as particular tools write them, against tifffile, GDAL and Pillow."""

import itertools
import struct
import subprocess
import zlib
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import tifffile
from PIL import Image
from rasterio import Affine
from support import apply, check, feed, info, noise, voxfeed

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::rasterio.errors.NotGeoreferencedWarning"
)

MAP = {"crs": "EPSG:32633", "transform": Affine(10, 0, 500_000, 0, -10, 4_000_000)}
PLAIN = {"photometric": "minisblack", "metadata": None}
Z_SCORE = "{ op = 'normalize', method = 'z_score' }"


def gdal(pixels, mask=None, overviews=(), **options):
    count, height, width = pixels.shape
    with rasterio.open(
        "in.tif", "w", "GTiff", width, height, count, dtype=pixels.dtype, **options
    ) as file:
        file.write(pixels)
        if mask is not None:
            file.write_mask(mask)
        if overviews:
            file.build_overviews(overviews)
    return "in.tif"


def check_axes(path, data, names):
    """`data` has the axes `names`. Those besides T, Z, Y and X make the channels."""
    channels = [name for name in names if name not in "TZYX"]
    order = [name for name in ["T", *channels, *"ZYX"] if name in names]
    data = data.transpose([names.index(name) for name in order])
    spatial = data.shape[-2 - ("Z" in names) :]
    for time, expected in enumerate(data if "T" in names else [data]):
        check(path, expected.reshape(-1, *spatial) if channels else expected, "--time", time)


ORDERS = [
    *("".join(order) for axes in ["ZYX", "CYX", "TYX"] for order in itertools.permutations(axes)),
    *["ZYXC", "CZYX", "YXZC", "TYXC", "TZYXC", "YXCT", "ZTYX", "ZYXS", "CYXS", "EYX", "TZCYXS"],
]


@pytest.mark.parametrize("extra", [1, 3, 5])
@pytest.mark.parametrize("names", ORDERS)
def test_any_axes_that_tifffile_writes(names, extra):
    """It stores an axis of 3 as samples where it can, and leaves a last one of 1 out of its pages."""
    lengths = {"Y": 18, "X": 21, "T": 2 if len(names) > 3 else extra}
    data = noise([lengths.get(name, extra) for name in names], "u2")
    for options in [{}, {"compression": "zlib", "tile": (16, 16)}]:
        tifffile.imwrite("in.tif", data, metadata={"axes": names}, **options)
        check_axes("in.tif", tifffile.imread("in.tif"), names)


@pytest.mark.parametrize("shape", [(6, 7, 1), (5, 6, 7, 1), (2, 5, 6, 7, 1, 1), (1, 1, 2, 5, 6, 7)])
def test_unnamed_axes_of_length_1_are_dropped(shape):
    tifffile.imwrite("in.tif", noise(shape, "u1"))
    check("in.tif", tifffile.imread("in.tif").squeeze())


@pytest.mark.parametrize("order", ["".join(it) for it in itertools.permutations("czt")])
def test_imagejs_order(order):
    text = f"ImageJ=1.51s\nchannels=2\nslices=4\nframes=3\nhyperstack=true\norder={order}"
    tifffile.imwrite("in.tif", noise((24, 5, 6), "u1"), description=text, **PLAIN)
    with tifffile.TiffFile("in.tif") as file:
        check_axes("in.tif", file.asarray(), file.series[0].axes)


@pytest.mark.parametrize("options", [{}, {"ome": True}, {"shaped": False}], ids=str)
def test_the_first_series_is_the_default(options, refusal):
    with tifffile.TiffWriter("in.tif", **options) as file:
        file.write(noise((5, 6, 7), "u2"), metadata={"axes": "ZYX"})
        file.write(noise((6, 7), "u1"))
    check("in.tif", tifffile.imread("in.tif"))
    check("in.tif", tifffile.imread("in.tif", series=1), "--series", 1)
    assert info("in.tif")["series"] == 2 and "no series 2" in refusal("in.tif", "--series", 2)


IMAGEJ = "ImageJ=1.51s\nslices=2\n"
OME_UNITS = {"PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.25}


@pytest.mark.parametrize(
    ("options", "micrometres"),
    [
        (
            {"description": IMAGEJ + "unit=um\nspacing=2", "resolution": (4e4, 2e4, 3)},
            [2, 0.5, 0.25],
        ),
        ({"description": IMAGEJ + "unit=nm\nzunit=\\u00B5m\nspacing=2"}, [2, 1e-3, 1e-3]),
        (
            {"description": IMAGEJ + "unit=micron\nspacing=0", "resolution": (4, 4, 1)},
            [None, 0.25, 0.25],
        ),
        ({"resolution": (4e4, 4e4, 3)}, [None, 0.25, 0.25]),
        ({"resolution": (2540, 2540, 2)}, [None, 10, 10]),
        (
            {"ome": True, "metadata": {"axes": "ZYX", "PhysicalSizeZ": 2} | OME_UNITS},
            [2, 0.25, 0.25],
        ),
        ({"ome": True, "metadata": {"axes": "ZYX"} | OME_UNITS}, [None, 0.25, 0.25]),
    ],
    ids=str,
)
def test_each_axis_has_its_unit_also_after_a_conversion(options, micrometres):
    *resolution, unit = options.get("resolution", (1, 1, 1))
    options = PLAIN | options | {"resolution": resolution, "resolutionunit": unit}
    tifffile.imwrite("in.tif", noise((2, 6, 7), "u1"), **options)
    voxfeed("convert", "in.tif", "out.zarr")
    voxfeed("convert", "out.zarr", "out.tif")
    for found in map(info, ["in.tif", "out.zarr", "out.tif"]):
        factor = {"u": 1, "m": 1, "n": 1e-3, "c": 1e4, "i": 25400}[found["unit"][0]]
        assert [it and it * factor for it in found["voxel_size"]] == pytest.approx(micrometres)


@pytest.mark.parametrize(("unit", "inches"), [("inch", 1), ("centimeter", 1 / 2.54)])
def test_a_resolution_for_printing_does_not_move_a_label(unit, inches):
    ids = noise((20, 30), "u1")
    for name, dots in [("image.tif", 300), ("label.tif", 150), ("screen.tif", 72)]:
        tifffile.imwrite(name, ids, resolution=(dots * inches,) * 2, resolutionunit=unit)
    assert (feed("image.tif", ids.shape, "--label", "label.tif")["label"] == ids).all()
    assert info("screen.tif")["voxel_size"] is None


def test_slices_of_an_unknown_thickness_line_up_by_their_numbers(capfd):
    ids, sizes = (
        noise((12, 8, 8), "u1"),
        {"axes": "ZYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5},
    )
    tifffile.imwrite("in.ome.tif", ids, metadata=sizes)
    voxfeed("read", "in.ome.tif", "-o", "lower.tif", "--origin", "6,0,0", "--shape", "6,8,8")
    labels = feed("in.ome.tif", ids.shape, "--label", "lower.tif")["label"][0, 0]
    assert not labels[:6].any() and (labels[6:] == ids[6:]).all()

    tifffile.imwrite("half.ome.tif", ids[::2], metadata=sizes | {"PhysicalSizeZ": 2})
    with pytest.raises(subprocess.CalledProcessError):
        feed("in.ome.tif", ids.shape, "--label", "half.ome.tif")
    assert "does not line up" in capfd.readouterr().err


def test_tifffiles_description_after_gdal_has_rearranged_the_pixels():
    pixels = noise((3, 20, 30), "u1")
    voxfeed("read", gdal(pixels, **MAP), "-o", "ours.tif")
    rasterio.shutil.copy("ours.tif", "copy.tif", driver="COG")
    check("copy.tif", pixels)


def test_imagejs_calibration_is_applied(refusal):
    stored = noise((6, 7), "u2")
    tifffile.imwrite(
        "in.tif", stored, description="ImageJ=1.54f\ncf=0\nc0=-32768.0\nc1=1.0", **PLAIN
    )
    check("in.tif", stored.astype("f4") - 32768)
    tifffile.imwrite("in.tif", stored, description="ImageJ=1.54f\ncf=4\nc0=1\nc1=2", **PLAIN)
    assert "cf=4" in refusal("in.tif")
    check("in.tif", stored, "--stored")


@pytest.mark.parametrize("bits", [bits for bits in range(1, 32) if bits not in (8, 16)])
def test_samples_of_any_width(bits):
    dtype = "u1" if bits < 8 else "u2" if bits < 16 else "u4"
    pixels = (noise((3, 37, 45), "u4") >> (32 - bits)).astype(dtype)
    tiles = {"tiled": True, "blockxsize": 16, "blockysize": 16}
    for options in [{}, {"compress": "lzw", "interleave": "band"}, {"compress": "deflate"} | tiles]:
        path = gdal(pixels, nbits=bits, **options)
        check(path, rasterio.open(path).read().astype(bool if bits == 1 else dtype))


@pytest.mark.parametrize("endianness", ["little", "big"])
def test_24_bits_in_a_geotiff_of_either_byte_order(endianness):
    pixels = noise((2, 38, 46), "u4") >> 8
    for options in [{}, {"compress": "deflate"}]:
        path = gdal(pixels, overviews=[2], nbits=24, endianness=endianness, **MAP, **options)
        check(path, pixels)
        check(path, rasterio.open(path, overview_level=0).read(), "--level", 1)


def test_24_bits_in_another_big_endian_tiff_have_the_high_byte_first():
    pixels = noise((5, 7), "u4") >> 8
    triples = pixels.astype(">u4").view("u1").reshape(5, 7, 4)[..., 1:]
    tifffile.imwrite("in.tif", triples.reshape(5, 21), byteorder=">", **PLAIN)
    with tifffile.TiffFile("in.tif", mode="r+") as file:
        file.pages[0].tags["ImageWidth"].overwrite(7)
        file.pages[0].tags["BitsPerSample"].overwrite(24)
    check("in.tif", pixels)


def test_single_bits_in_either_order_and_in_one_large_strip():
    mask = noise((700, 1001), "bool")
    tifffile.imwrite("in.tif", mask, byteorder=">")
    check("in.tif", mask)
    Image.fromarray(mask).save("in.tif", compression="tiff_lzw", tiffinfo={266: 2})
    assert tifffile.TiffFile("in.tif").pages[0].fillorder == 2
    check("in.tif", tifffile.imread("in.tif"))


@pytest.mark.parametrize("bits", [1, 2, 4])
def test_pngs_of_few_bits(bits):
    ids = noise((13, 11), "u1") >> (8 - bits)
    image = Image.fromarray(ids)
    image.putpalette(noise(3 << bits, "u1").tobytes())
    image.save("in.png", bits=bits)
    check("in.png", np.asarray(Image.open("in.png")))

    rows = np.packbits(np.unpackbits(ids[..., None], axis=-1)[..., -bits:].reshape(13, -1), axis=-1)
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", 11, 13, bits, 0, 0, 0, 0),
        b"IDAT" + zlib.compress(np.pad(rows, [(0, 0), (1, 0)]).tobytes()),
        b"IEND",
    ]
    framed = (struct.pack(f">I{len(it)}sI", len(it) - 4, it, zlib.crc32(it)) for it in chunks)
    Path("grey.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))
    check("grey.png", rasterio.open("grey.png").read(1).astype(bool if bits == 1 else "u1"))


def photo(channels, shape=(100, 150)):
    y, x = np.indices(shape)
    return np.stack(
        [128 + 100 * np.sin(x / (9 + c) + y / (17 - 3 * c)) for c in range(channels)]
    ).astype("u1")


def check_jpeg(path, *flags, key=0):
    """Against libjpeg-turbo, bit for bit."""
    with tifffile.TiffFile(path) as file:
        page = file.pages[key]
        check(path, np.moveaxis(page.asarray(), max(page.axes.find("S"), 0), 0), *flags)


@pytest.mark.parametrize(
    "layout", [{"blockysize": 32}, {"tiled": True, "blockxsize": 64, "blockysize": 48}], ids=str
)
@pytest.mark.parametrize(
    ("channels", "options"),
    [
        (1, {}),
        (2, {}),
        (3, {}),
        (4, {}),
        (3, {"photometric": "ycbcr"}),
        (3, {"photometric": "ycbcr", "jpegtablesmode": 3}),
        (3, {"interleave": "band"}),
    ],
    ids=str,
)
def test_gdals_jpeg(channels, options, layout):
    path = gdal(photo(channels), compress="jpeg", **options, **layout)
    # GDAL's own libjpeg smooths subsampled colours in another way than libjpeg-turbo.
    if "photometric" in options:
        check_jpeg(path)
    else:
        check(path, rasterio.open(path).read().squeeze())


@pytest.mark.parametrize("subsampling", [(1, 1), (2, 1), (2, 2), (4, 1)])
def test_tifffiles_jpeg_and_a_cut_one(subsampling, refusal):
    tifffile.imwrite(
        "in.tif", np.moveaxis(photo(3), 0, -1), compression="jpeg", subsampling=subsampling
    )
    check_jpeg("in.tif")
    with tifffile.TiffFile("in.tif", mode="r+") as file:
        lengths = file.pages[0].tags["StripByteCounts"]
        lengths.overwrite([length * 2 // 3 for length in lengths.value])
    assert "JPEG data is corrupt or cut short" in refusal("in.tif")


def test_a_slide_has_levels_beside_its_thumbnail_and_label():
    pixels, options = (
        np.moveaxis(photo(3, (256, 384)), 0, -1),
        {"compression": "jpeg", "metadata": None},
    )
    with tifffile.TiffWriter("in.tif") as file:
        file.write(pixels, tile=(64, 64), **options)
        file.write(pixels[::8, ::8], **options)
        file.write(pixels[::4, ::4], tile=(64, 64), **options)
        file.write(pixels[:40, :30], subfiletype=1, **options)
    assert info("in.tif")["levels"] == 2
    check_jpeg("in.tif", "--level", 1, key=2)


def retag(path, code, new_code=None, new_type=None):
    """Changes the first directory's entry for the tag `code`."""
    with tifffile.TiffFile(path) as tiff:
        tag = tiff.pages[0].tags[code]
    with open(path, "r+b") as file:
        file.seek(tag.offset)
        file.write(struct.pack("<HH", new_code or code, new_type or tag.dtype))


def test_micro_managers_first_description_has_the_order():
    data = noise((2, 4, 8, 8), "u2")
    second = [(271, "s", 0, "ImageJ=1.51s\nchannels=2\nslices=4\nhyperstack=true", True)]
    tifffile.imwrite(
        "in.ome.tif", data, photometric="minisblack", metadata={"axes": "CZYX"}, extratags=second
    )
    retag("in.ome.tif", 271, new_code=270)
    check("in.ome.tif", data)


def test_what_bio_formats_writes():
    rgb = noise((6, 7, 3), "u1")
    text = "ImageJ=\nhyperstack=true\nimages=3\nchannels=3\nslices=1\nframes=1"
    tifffile.imwrite("rgb.tif", rgb, description=text, metadata=None)
    check("rgb.tif", np.moveaxis(imagecodecs.imread("rgb.tif"), -1, 0))

    data = noise((32, 32), "u2")
    with tifffile.TiffWriter("in.ome.tif", bigtiff=True) as file:
        file.write(data, subifds=2)
        file.write(data[::2, ::2], subfiletype=1)
        file.write(data[::4, ::4], subfiletype=1)
    retag("in.ome.tif", 330, new_type=tifffile.DATATYPE.LONG8)
    check("in.ome.tif", data[::4, ::4], "--level", 2)


@pytest.mark.parametrize("kind", ["imagej", "ome", "shaped"])
@pytest.mark.parametrize("compression", [None, "zlib"])
def test_a_slice_with_the_description_of_its_stack(kind, compression):
    data = noise((5, 60, 70), "u2")
    tifffile.imwrite("stack.tif", data, metadata={"axes": "ZYX"}, **{kind: True})
    text = tifffile.tiffcomment("stack.tif")
    tifffile.imwrite("in.tif", data[2], description=text, compression=compression, **PLAIN)
    check("in.tif", data[2])


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i4", "u4", "f4"])
def test_gdals_mask_means_missing_at_every_level(dtype):
    pixels, mask = noise((2, 70, 90), dtype), noise((70, 90), "bool")
    tiles = {"tiled": True, "blockxsize": 32, "blockysize": 16, "compress": "lzw"}
    path = gdal(pixels, mask, [2], **tiles, **MAP)
    for level, options in enumerate([{}, {"overview_level": 0}]):
        expected = rasterio.open(path, **options).read(masked=True).astype("f4")
        np.testing.assert_array_equal(
            apply(path, flags=["--level", level]), expected.filled(np.nan)
        )
    scores = apply(path, Z_SCORE)[:, mask]
    np.testing.assert_allclose([scores.mean(1), scores.std(1)], [[0, 0], [1, 1]], atol=1e-4)


def test_a_masked_label_has_its_fill_id():
    ids, mask = noise((1, 20, 30), "u1"), noise((20, 30), "bool")
    path = gdal(ids, mask, **MAP)
    batch = feed(path, (20, 30), "--label", path, "--label-fill", -1, "--valid-masks")
    assert (batch["label"] == np.where(mask, ids.astype(int), -1)).all()
    assert (batch["image.valid"] == mask).all()


@pytest.mark.parametrize("interleave", ["pixel", "band"])
def test_an_alpha_of_0_means_missing_only_on_a_map(interleave):
    pixels = noise((4, 20, 30), "u1") & 0xC3
    path = gdal(pixels, photometric="rgb", alpha="yes", interleave=interleave, **MAP)
    expected = rasterio.open(path).read(masked=True).astype("f4").filled(np.nan)
    assert np.isnan(expected).any()
    check(path, pixels)
    np.testing.assert_array_equal(apply(path), expected)
    np.testing.assert_array_equal(apply(path, flags=["--channels", "2,0"]), expected[[2, 0]])
    np.testing.assert_array_equal(apply(gdal(pixels, photometric="rgb", alpha="yes")), pixels)


def test_overviews_in_any_order_and_a_negative_height():
    data = noise((64, 96), "u2")
    tags = [(33550, "d", 3, (10.0, -20.0, 0.0)), (33922, "d", 6, (0, 0, 0, 500.0, 900.0, 0))]
    with tifffile.TiffWriter("in.tif") as file:
        file.write(data, extratags=tags, metadata=None)
        for step in (4, 2, 8):
            file.write(data[::step, ::step], subfiletype=1, metadata=None)
    for level in range(4):
        check("in.tif", data[:: 2**level, :: 2**level], "--level", level)
    assert info("in.tif")["geotransform"] == list(rasterio.open("in.tif").transform.to_gdal())


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-3.40282e+38", np.finfo("f4").min),
        ("-3.40282e+38", -3.40282e38),
        ("-3.4028235e+38", np.finfo("f4").min),
        ("-3.4e+38", np.finfo("f4").min),
        ("-9999.123", -9999.1245),
    ],
)
def test_a_nodata_with_too_few_digits(text, value):
    data = noise((20, 30), "f4")
    data[:, :7] = value
    tifffile.imwrite("in.tif", data, extratags=[(42113, "s", 0, text)])
    expected = rasterio.open("in.tif").read(1, masked=True)
    assert expected.mask[:, :7].all()
    np.testing.assert_array_equal(apply("in.tif"), expected.filled(np.nan))
