"""What zarr-python, tifffile and Pillow write reads exactly, or is refused by name."""

import numcodecs
import numpy as np
import pytest
import tifffile
import zarr
from PIL import Image
from support import TYPES, check, info, noise
from zarr import codecs

pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning")

BLOSC_NAMES = ["blosclz", "lz4", "lz4hc", "zlib", "zstd"]
GREY = {"photometric": "minisblack"}
LAYOUTS = [{"rowsperstrip": 7}, {"rowsperstrip": 1000}, {"tile": (16, 32)}]


def patchy(shape, dtype):
    """Noise with a constant stretch, so that codecs both compress and copy."""
    data = noise(shape, dtype)
    data.reshape(-1)[data.size // 4 : data.size // 2] = 1
    return data


def write_zarr(path, dtype="u2", **options):
    """Chunks are odd and do not divide the shape, and those of the last slices are absent."""
    array = zarr.create_array(
        path, shape=(23, 30, 41), chunks=(5, 7, 11), dtype=dtype, **({"fill_value": 1} | options)
    )
    array[:13] = patchy((13, 30, 41), dtype)
    return array[:]


@pytest.mark.parametrize(
    "options",
    [
        *({"compressors": numcodecs.Blosc(name)} for name in BLOSC_NAMES),
        {"compressors": numcodecs.Blosc(shuffle=numcodecs.Blosc.NOSHUFFLE)},
        {"compressors": numcodecs.Blosc(shuffle=numcodecs.Blosc.BITSHUFFLE)},
        {"compressors": numcodecs.Zstd(checksum=True)},
        {"compressors": numcodecs.GZip()},
        {"compressors": numcodecs.Zlib()},
        {"compressors": numcodecs.LZ4()},
        {"compressors": None, "filters": numcodecs.Zlib()},
        {"order": "F"},
        {"order": "F", "compressors": None, "dtype": ">f8"},
        {"chunk_key_encoding": {"name": "v2", "separator": "."}},
        {"chunk_key_encoding": {"name": "v2", "separator": "/"}},
        *({"dtype": f">{dtype}"} for dtype in TYPES[3:]),
        {"fill_value": None},
        {"dtype": "u8", "fill_value": 2**64 - 2},
        {"dtype": ">f4", "fill_value": np.nan},
    ],
    ids=str,
)
def test_zarr_v2(tmp_path, options):
    check(tmp_path / "in.zarr", write_zarr(tmp_path / "in.zarr", zarr_format=2, **options))


def sharded(**options):
    sharding = codecs.ShardingCodec(chunk_shape=(5, 1, 11), **options)
    return {"serializer": sharding, "compressors": None}


@pytest.mark.parametrize(
    "options",
    [
        *({"compressors": codecs.BloscCodec(cname=name)} for name in BLOSC_NAMES),
        {"compressors": codecs.BloscCodec(shuffle="bitshuffle")},
        {"compressors": codecs.ZstdCodec(checksum=True)},
        {"compressors": codecs.GzipCodec()},
        {"compressors": codecs.numcodecs.Zlib()},
        {"compressors": codecs.numcodecs.LZ4()},
        {"compressors": codecs.numcodecs.Zstd()},
        {"compressors": codecs.Crc32cCodec()},
        {"compressors": [codecs.Crc32cCodec(), codecs.ZstdCodec(), codecs.GzipCodec()]},
        {"filters": codecs.TransposeCodec(order=(2, 1, 0))},
        {"filters": [codecs.TransposeCodec(order=order) for order in [(1, 2, 0), (1, 0, 2)]]},
        *({"serializer": codecs.BytesCodec(endian="big"), "dtype": it} for it in TYPES[3:]),
        *(
            {"chunk_key_encoding": {"name": name, "separator": separator}}
            for name in ["default", "v2"]
            for separator in "./"
        ),
        *({"shards": (10, 14, 22), "dtype": dtype} for dtype in TYPES),
        {"shards": (10, 14, 22), "compressors": None},
        {"shards": {"shape": (25, 35, 44), "index_location": "start"}},
        {"shards": (10, 14, 22), "filters": codecs.TransposeCodec(order=(1, 2, 0))},
        sharded(index_codecs=[codecs.BytesCodec()]),
        {"dtype": "u8", "fill_value": 2**64 - 2},
        {"dtype": "i8", "fill_value": 1 - 2**63},
        {"dtype": "f2", "fill_value": -np.inf},
        {"dtype": "f8", "fill_value": np.nan},
        {"attributes": {"minimum": np.nan}},
    ],
    ids=str,
)
def test_zarr_v3(tmp_path, options):
    check(tmp_path / "in.zarr", write_zarr(tmp_path / "in.zarr", **options))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"zarr_format": 2, "compressors": numcodecs.BZ2()}, "codec bz2"),
        ({"zarr_format": 2, "compressors": numcodecs.LZMA()}, "codec lzma"),
        ({"zarr_format": 2, "filters": numcodecs.Delta("u2")}, "codec delta"),
        ({"zarr_format": 2, "dtype": "c8"}, "data type <c8"),
        ({"dtype": "c16"}, "data type complex128"),
        ({"compressors": codecs.numcodecs.BZ2()}, "codec numcodecs.bz2"),
        ({"filters": codecs.numcodecs.Delta(dtype="u2")}, "codec numcodecs.delta"),
        (sharded() | {"compressors": codecs.GzipCodec()}, "codecs around sharding_indexed"),
        (sharded(codecs=[codecs.ShardingCodec(chunk_shape=(1, 1, 11))]), "shards within shards"),
    ],
    ids=str,
)
def test_other_zarr_arrays_are_refused_by_name(tmp_path, refusal, options, cause):
    write_zarr(tmp_path / "in.zarr", **options)
    message = refusal(tmp_path / "in.zarr")
    assert cause in message and "not supported" in message


def write_ome(path, version, levels, names):
    """Level n has voxels of 2^n × (3, 0.5, 0.25). One more level is listed than exists."""
    kinds = {"t": "time", "c": "channel"}
    axes = [{"name": name, "type": kinds.get(name, "space")} for name in names]
    axes = [axis | {"unit": "micrometer"} if axis["type"] == "space" else axis for axis in axes]

    def dataset(number):
        sizes = {"z": 3 * 2**number, "y": 0.5 * 2**number, "x": 0.25 * 2**number}
        shifts = {"z": 100, "y": -8, "x": number}
        steps = [
            {"type": "scale", "scale": [sizes.get(name, 1) for name in names]},
            {"type": "translation", "translation": [shifts.get(name, 0) for name in names]},
        ]
        return {"path": f"s{number}", "coordinateTransformations": steps}

    image = {"axes": axes, "datasets": [dataset(number) for number in range(len(levels) + 1)]}
    if version == "0.4":
        attributes = {"multiscales": [image | {"version": version}]}
        options = {"chunk_key_encoding": {"name": "v2", "separator": "/"}}
    else:
        attributes = {"ome": {"version": version, "multiscales": [image]}}
        options = {"dimension_names": list(names)}
    group = zarr.create_group(path, zarr_format={"0.4": 2, "0.5": 3}[version])
    group.attrs.update(attributes)
    for number, data in enumerate(levels):
        chunks = [{"t": 2, "c": 2}.get(name, 5) for name in names]
        group.create_array(f"s{number}", data=data, chunks=chunks, **options)


@pytest.mark.parametrize("version", ["0.4", "0.5"])
@pytest.mark.parametrize("names", ["yx", "cyx", "zyx", "tyx", "czyx", "tzyx", "tczyx"])
def test_ome_zarr_levels_have_their_axes_and_place(tmp_path, version, names):
    path, spatial = tmp_path / "in.zarr", slice(0 if "z" in names else 1, None)
    levels = [noise([3 if name in "tc" else side for name in names], "u2") for side in (8, 4)]
    write_ome(path, version, levels, names)
    for number, data in enumerate(levels):
        check(path, data[0] if "t" in names else data, "--level", number)
    expected = {
        "axes": names.replace("t", ""),
        "levels": 3,
        "time_points": 3 if "t" in names else 1,
        "voxel_size": [6, 1, 0.5][spatial],
        "offset": [100, -8, 1][spatial],
        "unit": "micrometer",
    }
    assert info(path, "--level", 1).items() >= expected.items()


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_parts_of_an_ome_zarr_image_are_chosen(tmp_path, refusal, version):
    path, data = tmp_path / "in.zarr", noise((3, 3, 6, 7, 8), "i2")
    write_ome(path, version, [data], "tczyx")
    for time in range(3):
        check(path, data[time, [2, 1]], "--time", time, "--channels", "2,1")
    assert "no time point 3" in refusal(path, "--time", 3)
    assert "level 1 is listed, but there is no array" in refusal(path, "--level", 1)
    assert "no level 2" in refusal(path, "--level", 2)

    ids = noise((6, 7, 8), "u8")
    write_ome(path / "labels" / "cells", version, [ids], "zyx")
    check(path / "labels" / "cells", ids)


def write_tiff(folder, data, name="in.tif", **options):
    tifffile.imwrite(folder / name, data, **options)
    return folder / name


@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize("dtype", TYPES[1:])
def test_tiffs_of_every_type_with_and_without_a_predictor(tmp_path, dtype, byteorder):
    data = patchy((37, 45), dtype)
    check(write_tiff(tmp_path, data, byteorder=byteorder), data)
    predictor = 3 if data.dtype.kind == "f" else 2
    for layout in LAYOUTS:
        options = {"byteorder": byteorder, "compression": "lzw", "predictor": predictor}
        check(write_tiff(tmp_path, data, **options, **layout), data)


@pytest.mark.parametrize("bigtiff", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize("compression", [None, "lzw", "zlib", "deflate", "zstd", "packbits"])
def test_tiff_stacks_of_every_compression(tmp_path, compression, layout, bigtiff):
    data = patchy((5, 137, 145), "u2")
    options = {"compression": compression, "bigtiff": bigtiff, "byteorder": "<>"[bigtiff]}
    check(write_tiff(tmp_path, data, metadata=None, **options, **layout), data)


@pytest.mark.parametrize("planarconfig", ["contig", "separate"])
@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
@pytest.mark.parametrize(("dtype", "predictor"), [("u1", None), ("u2", 2), ("f4", 3)])
def test_a_tiffs_samples_come_first(tmp_path, dtype, predictor, layout, planarconfig):
    options = {"predictor": predictor, "compression": predictor and "zlib"} | layout | GREY
    for data in [patchy((3, 37, 45), dtype), patchy((5, 2, 37, 45), dtype)]:
        stored = np.moveaxis(data, 0, -1 if planarconfig == "contig" else -3)
        check(write_tiff(tmp_path, stored, planarconfig=planarconfig, **options), data)


@pytest.mark.parametrize("name", ["a.TIF", "a.tiff", "a.TiFF", "a.btf", "a.ome.TIFF"])
def test_a_tiffs_extension_may_be_in_any_case(tmp_path, name):
    data = noise((5, 6), "u1")
    check(write_tiff(tmp_path, data, name), data)


@pytest.mark.parametrize(
    ("names", "options"),
    [
        *((names, {"imagej": True}) for names in ["ZYX", "CYX", "TYX", "ZCYX", "TZCYX"]),
        ("TZCYX", {"imagej": True, "compression": "zlib"}),
        ("TZCYX", {"imagej": True, "truncate": True, "byteorder": ">"}),
        *((names, {"ome": True}) for names in ["ZYX", "CYX", "CZYX", "ZCYX", "TCZYX", "ZTCYX"]),
        ("CTZYX", {"ome": True, "bigtiff": True, "tile": (16, 16), "compression": "zstd"}),
        *((names, {}) for names in ["CYX", "ZCYX", "TCZYX"]),
    ],
    ids=str,
)
def test_hyperstacks_are_czyx_at_the_chosen_time(tmp_path, names, options):
    lengths = {"T": 2, "C": 3, "Z": 5, "Y": 17, "X": 19}
    data = noise([lengths[name] for name in names], "u2")
    path = write_tiff(tmp_path, data, metadata={"axes": names}, **options, **GREY)
    order = [name for name in "TCZYX" if name in names]
    data = data.transpose([names.index(name) for name in order])
    for time, expected in enumerate(data if "T" in names else [data]):
        check(path, expected, "--time", time)
    assert info(path)["axes"] == "".join(order).replace("T", "").lower()


@pytest.mark.parametrize("kind", ["imagej", "ome"])
def test_hyperstacks_drop_axes_of_length_1(tmp_path, kind):
    data = noise((1, 5, 1, 6, 7), "u1")
    path = write_tiff(tmp_path, data, metadata={"axes": "TZCYX"}, **{kind: True})
    check(path, data.squeeze())


def test_an_ome_tiff_has_levels_and_a_voxel_size(tmp_path):
    path, data = tmp_path / "in.ome.tif", noise((2, 64, 96), "u2")
    metadata = {"axes": "ZYX", "PhysicalSizeZ": 3, "PhysicalSizeY": 0.5, "PhysicalSizeX": 0.25}
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(data, subifds=1, tile=(32, 32), metadata=metadata)
        tiff.write(data[:, ::2, ::2], subfiletype=1, tile=(32, 32))
    check(path, data)
    check(path, data[:, ::2, ::2], "--level", 1)
    expected = {"format": "OME-TIFF", "levels": 2, "voxel_size": [3, 1, 0.5], "unit": "µm"}
    assert info(path, "--level", 1).items() >= expected.items()


def test_slices_stack_by_their_numbers(tmp_path, refusal):
    folder, data = tmp_path / "slices", noise((12, 9, 10), "u2")
    folder.mkdir()
    for z, plane in enumerate(data):
        write_tiff(folder, plane, f"scan_{z}.{'TIF' if z % 2 else 'tiff'}", compression="lzw")
    (folder / "notes.txt").touch()
    check(folder, data)
    write_tiff(folder, data[0, :5], "scan_12.tif")
    assert "scan_12.tif does not stack" in refusal(folder)


def test_a_geotiff_has_overviews_nodata_and_a_geotransform(tmp_path):
    path, data = tmp_path / "in.tif", noise((64, 96), "i2")
    data[:32, 32:64] = -9999
    tiles = (
        None if (y, x) == (0, 32) else data[y : y + 32, x : x + 32]
        for y in (0, 32)
        for x in (0, 32, 64)
    )
    tags = [
        (33550, "d", 3, (10.0, 20.0, 0.0)),
        (33922, "d", 6, (0.0, 0.0, 0.0, 500.0, 900.0, 0.0)),
        (42113, "s", 0, "-9999"),
    ]
    options = {"tile": (32, 32), "compression": "zlib", "metadata": None}
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(tiles, shape=data.shape, dtype=data.dtype, extratags=tags, **options)
        tiff.write(data > 0, subfiletype=4, photometric="mask", **options)
        for step in (2, 4):
            tiff.write(data[::step, ::step], subfiletype=1, **options)
    for level, step in enumerate([1, 2, 4]):
        check(path, data[::step, ::step], "--level", level)
        expected = {"levels": 3, "fill": -9999}
        expected["geotransform"] = [500, 10 * step, 0, 900, 0, -20 * step]
        assert info(path, "--level", level).items() >= expected.items()


@pytest.mark.parametrize(
    ("dtype", "options", "cause"),
    [
        ("u2", {"compression": "jpeg2000"}, "(JPEG 2000)"),
        ("u2", {"compression": "lzma"}, "(LZMA)"),
        ("f4", {"compression": "lerc"}, "(LERC)"),
        ("f4", {"compression": "zlib", "predictor": 34894}, "predictor 34894"),
        ("u2", {"volumetric": True, "tile": (2, 16, 16)}, "volumetric tiles"),
        ("u2", {"volumetric": True, "tile": (16, 16, 16)}, "volumetric tiles"),
        ("c8", {}, "sample format 6"),
    ],
    ids=str,
)
def test_other_tiffs_are_refused_by_name(tmp_path, refusal, dtype, options, cause):
    message = refusal(write_tiff(tmp_path, noise((5, 32, 32), dtype), **options))
    assert cause in message and "not supported" in message


def test_jpeg_of_12_bits_is_refused_by_name(tmp_path, refusal):
    path = write_tiff(tmp_path, noise((32, 32), "u2") >> 4, compression="jpeg", bitspersample=12)
    assert "JPEG with samples of 12 bits is not supported" in refusal(path)


def test_pages_that_differ_in_their_tiles_are_refused(tmp_path, refusal):
    for tile in [(16, 16), (32, 32)]:
        path = write_tiff(tmp_path, noise((40, 40), "u1"), tile=tile, append=True, metadata=None)
    assert "page 1 does not stack with page 0" in refusal(path)


@pytest.mark.parametrize(
    ("dtype", "samples"), [("u1", ()), ("u2", ()), ("u1", (2,)), ("u1", (3,)), ("u1", (4,))]
)
def test_pngs(tmp_path, dtype, samples):
    data = patchy((37, 45, *samples), dtype)
    Image.fromarray(data).save(tmp_path / "in.PNG")
    check(tmp_path / "in.PNG", np.moveaxis(data, -1, 0) if samples else data)


def test_a_png_with_a_palette_gives_its_indices(tmp_path):
    data = noise((37, 45), "u1")
    image = Image.fromarray(data)
    image.putpalette(noise(768, "u1").tobytes())
    image.save(tmp_path / "in.png")
    check(tmp_path / "in.png", data)
