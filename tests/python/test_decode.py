"""`--decode device` on what tifffile, numcodecs and zarr-python write."""

import functools
import http.server
import os
import subprocess
import sys
import threading
from pathlib import Path

import numcodecs
import numpy as np
import pytest
import tifffile
import zarr
from support import DEVICE, noise, read, voxfeed
from zarr import codecs

ON_DEVICE = ("--decode", "device")


def contents(shape, dtype):
    """Constant, smooth and incompressible thirds along the second last axis."""
    data = noise(shape, dtype)
    third = shape[-2] // 3
    data[..., :third, :] = 1
    data[..., third : 2 * third, :] = np.add.outer(np.arange(third), np.arange(shape[-1])) // 5
    return data


def check(path, data, *flags):
    expected, actual = data.astype(data.dtype.newbyteorder("=")), read(path, *ON_DEVICE, *flags)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert actual.tobytes() == expected.tobytes()


def refusal(capfd, *arguments):
    with pytest.raises(subprocess.CalledProcessError) as failure:
        voxfeed(*arguments, *ON_DEVICE)
    assert failure.value.returncode == 1
    return capfd.readouterr().err


@pytest.mark.parametrize("layout", [{"rowsperstrip": 37}, {"tile": (32, 48)}], ids=str)
@pytest.mark.parametrize("planar", ["contig", "separate"])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    ("dtype", "predictor"),
    [("u1", 1), ("u1", 2), ("i2", 2), ("u4", 2), ("f4", 1), ("f2", 3), ("f4", 3), ("f8", 3)],
)
def test_lzw_tiff(tmp_path, dtype, predictor, order, planar, layout):
    data, path = contents((3, 101, 131), dtype), tmp_path / "in.tif"
    stored = data if planar == "separate" else np.moveaxis(data, 0, -1)
    settings = {"compression": "lzw", "predictor": predictor, "byteorder": order, **layout}
    tifffile.imwrite(path, stored, photometric="rgb", planarconfig=planar, **settings)
    check(path, data)


def test_channels_of_a_stack_with_a_plain_page(tmp_path):
    data, path = contents((4, 3, 60, 50), "u2"), tmp_path / "slices"
    path.mkdir()
    for z, page in enumerate(data):
        settings = [{}, {"compression": "lzw"}, {"compression": "lzw", "predictor": 2}][z % 3]
        tifffile.imwrite(path / f"{z}.tif", np.moveaxis(page, 0, -1), photometric="rgb", **settings)
    check(path, np.moveaxis(data, 1, 0)[[2, 0]], "--channels", "2,0")


@pytest.mark.parametrize("dtype", ["u1", ">i2", "f4", "u8"])
@pytest.mark.parametrize(
    "compressor",
    [
        numcodecs.LZ4(),
        numcodecs.Blosc("lz4", 0),
        numcodecs.Blosc("lz4hc", 9, numcodecs.Blosc.SHUFFLE, blocksize=200),
        *(numcodecs.Blosc("lz4", 5, shuffle) for shuffle in range(3)),
        numcodecs.Blosc("lz4", 1, numcodecs.Blosc.BITSHUFFLE, blocksize=4096),
    ],
    ids=str,
)
def test_lz4_zarr(tmp_path, compressor, dtype):
    data, path = contents((50, 180, 101), dtype), tmp_path / "in.zarr"
    order = "F" if dtype == "f4" else "C"
    settings = {"chunks": (47, 61, 59), "zarr_format": 2, "order": order, "fill_value": 1}
    zarr.create_array(path, data=data, compressors=compressor, **settings)
    check(path, data)


def test_a_time_point_of_checksummed_shards(tmp_path):
    data, path = contents((3, 20, 60, 50), "u2"), tmp_path / "in.zarr"
    compressors = [codecs.BloscCodec(cname="lz4", shuffle="shuffle"), codecs.Crc32cCodec()]
    layout = {"chunks": (2, 8, 16, 16), "shards": (2, 16, 32, 32), "dimension_names": "tzyx"}
    zarr.create_array(path, data=data, compressors=compressors, **layout)
    check(path, data[1], "--time", 1)


@pytest.mark.parametrize(
    ("compressor", "cause"),
    [
        (numcodecs.Zstd(), "no kernel for zstd"),
        (numcodecs.Blosc("zlib"), "no kernel for zlib within Blosc"),
    ],
)
def test_a_codec_without_a_kernel_is_refused(tmp_path, capfd, compressor, cause):
    path, out = tmp_path / "in.zarr", tmp_path / "out.npy"
    zarr.create_array(path, data=contents((90, 90), "u1"), compressors=compressor, zarr_format=2)
    assert cause in refusal(capfd, "read", path, "-o", out)
    assert not out.exists()


def test_a_corrupt_tile_is_named(tmp_path, capfd):
    path, out = tmp_path / "in.tif", tmp_path / "out.npy"
    tifffile.imwrite(path, contents((64, 64), "u1"), compression="lzw", tile=(32, 32))
    with tifffile.TiffFile(path) as tiff, path.open("r+b") as file:
        file.seek(tiff.pages[0].dataoffsets[2] + 9)
        file.write(b"\xff" * 4)
    assert "chunk 2 of page 0: its compressed data" in refusal(capfd, "read", path, "-o", out)
    assert not out.exists()


def test_the_disk_cache_forgets_a_corrupt_chunk(tmp_path, capfd):
    data, path, out = contents((90, 90), "u1"), tmp_path / "in.zarr", tmp_path / "out.npy"
    zarr.create_array(path, data=data, chunks=(45, 45), compressors=numcodecs.LZ4(), zarr_format=2)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/in.zarr"
        arguments = ["read", url, "-o", out, "--disk-cache", tmp_path / "cache", "--immutable"]
        sound = (path / "1.1").read_bytes()
        (path / "1.1").write_bytes(sound[:-2])
        assert "chunk 1.1: " in refusal(capfd, *arguments)

        (path / "1.1").write_bytes(sound)
        # Its sound neighbour comes from the cache.
        (path / "1.0").write_bytes(b"")
        voxfeed(*arguments, *ON_DEVICE)
        server.shutdown()
    np.testing.assert_array_equal(np.load(out), data)


@pytest.fixture
def geotiff(tmp_path):
    data, path = contents((3, 700, 600), "u1"), tmp_path / "scene.tif"
    scale, tie_point = (33550, "d", 3, (10, 10, 0)), (33922, "d", 6, (0, 0, 0, 5e5, 4e6, 0))
    settings = {"compression": "lzw", "predictor": 2, "tile": (256, 256)}
    tifffile.imwrite(path, np.moveaxis(data, 0, -1), extratags=[scale, tie_point], **settings)
    return path, data


def test_feed_gives_the_same_samples_either_way(geotiff):
    flags = ["feed", geotiff[0], "--shape", "100,90", "--samples", 40, "--digest", "--decode"]
    on_host = voxfeed(*flags, "host")
    assert len(on_host.splitlines()) == 40
    assert voxfeed(*flags, "Device") == on_host


def test_the_example_takes_a_geotiff_to_tensors(geotiff):
    path, data = geotiff
    example = Path(os.environ["VOXFEED_BINARY"]).parent / "examples" / "geotiff"
    command = [example, path, "--device", DEVICE]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    scene, crops = lines.splitlines()[:2]
    assert scene == f"a tensor of [1, 3, 700, 600], whose mean is {data.mean():.1f}"
    assert crops == "8 batches of [8, 3, 256, 256]"


def test_the_example_hands_a_geotiff_to_another_framework(geotiff):
    path, data = geotiff
    library = Path(os.environ["VOXFEED_BINARY"]).parent / "examples" / "libdlpack.so"
    script = Path(__file__).parents[2] / "examples" / "dlpack" / "take.py"
    subprocess.run([sys.executable, script, library, path, DEVICE, "taken.npy"], check=True)
    np.testing.assert_array_equal(np.load("taken.npy"), data[None], strict=True)
