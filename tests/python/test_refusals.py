"""Bad input ends in one message that names the cause, and leaves nothing behind."""

import json
import os
import resource
import shutil
import struct
import subprocess
from pathlib import Path

import numcodecs
import numpy as np
import pytest
import tifffile
from support import DEVICE, noise

CODECS = {
    "raw": None,
    "zlib": numcodecs.Zlib(),
    "gzip": numcodecs.GZip(),
    "zstd": numcodecs.Zstd(),
    "lz4": numcodecs.LZ4(),
    "blosc": numcodecs.Blosc("lz4"),
}
VOXELS = noise((64, 64, 64), "u1")
READ = "read in.zarr -o out.npy"


def refuse(line, cause, **options):
    before = set(Path().rglob("*"))
    command = [os.environ["VOXFEED_BINARY"], "--device", DEVICE, *line.split()]
    # The time limit only turns a hang into a failure.
    result = subprocess.run(
        command, check=False, capture_output=True, text=True, timeout=60, **options
    )
    assert result.returncode in (1, 2), result.stderr
    assert cause in result.stderr and "panicked" not in result.stderr, result.stderr
    assert set(Path().rglob("*")) == before


def write_zarr(codec=None, damage=lambda stored: stored, contents=VOXELS, **changes):
    """An array of one chunk."""
    metadata = {
        "zarr_format": 2,
        "shape": VOXELS.shape,
        "chunks": VOXELS.shape,
        "dtype": "|u1",
        "fill_value": 0,
        "order": "C",
        "compressor": codec and codec.get_config(),
        "filters": None,
    }
    Path("in.zarr").mkdir()
    Path("in.zarr/.zarray").write_text(json.dumps(metadata | changes))
    Path("in.zarr/0.0.0").write_bytes(damage(bytes(codec.encode(contents) if codec else contents)))


@pytest.mark.parametrize("codec", CODECS.values(), ids=CODECS)
@pytest.mark.parametrize(
    "fault",
    [
        {"damage": lambda stored: stored[: len(stored) // 2]},
        {"damage": lambda _: b"<html>Not found</html>"},
        {"damage": lambda _: b""},
        {"contents": VOXELS[:32]},
        {"contents": np.zeros(1 << 26, "u1")},
    ],
    ids=["cut", "junk", "empty", "too little", "too much"],
)
def test_a_bad_chunk(codec, fault):
    write_zarr(codec, **fault)
    refuse(READ, "chunk 0.0.0")
    if codec in (CODECS["lz4"], CODECS["blosc"]):
        refuse(f"{READ} --decode device", "chunk 0.0.0")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"shape": [1 << 40] * 3}, "limit"),
        ({"shape": [1 << 70] * 3}, "expected u64"),
        ({"shape": [1 << 30] * 3}, "limit"),
        ({"chunks": [1 << 30] * 3}, "chunk"),
        ({"shape": [10_000] * 3, "chunks": [10_000] * 3}, "2 GiB"),
    ],
    ids=str,
)
def test_a_zarr_header_past_the_limits(changes, cause):
    write_zarr(numcodecs.Zstd(), **changes)
    refuse(READ, cause)


def test_an_npy_header_whose_size_overflows():
    with open("in.npy", "wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (1 << 30,) * 3}
        np.lib.format.write_array_header_1_0(file, header)
    refuse("read in.npy -o out.npy", "in.npy")


def test_a_tiff_header_that_claims_a_tile_of_a_terabyte():
    tifffile.imwrite("in.tif", VOXELS[0], tile=(64, 64), compression="zlib")
    with tifffile.TiffFile("in.tif") as tiff, open("in.tif", "r+b") as file:
        for name in ["TileWidth", "TileLength"]:
            file.seek(tiff.pages[0].tags[name].offset + 2)
            file.write(struct.pack("<HII", tifffile.DATATYPE.LONG, 1, 1 << 20))
    refuse("read in.tif -o out.npy", "2 GiB")


@pytest.mark.parametrize("compression", [None, "lzw"])
@pytest.mark.parametrize("length", [0, 5, 40, 3000, 100_000])
def test_a_cut_tiff(compression, length):
    tifffile.imwrite("in.tif", VOXELS, compression=compression)
    os.truncate("in.tif", length)
    refuse("read in.tif -o out.npy", "in.tif")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("read other.zarr -o out.npy", "other.zarr"),
        ("read in.zarr -o nowhere/out.npy", "nowhere"),
        (f"{READ} --level 3", "level 3"),
        (f"{READ} --shape 100000,100000,100000", "16 TiB"),
        (f"{READ} --shape 100000,100000,100000 --axes 1,0,0,0,1,0,0,0,1", "16 TiB"),
        (f"{READ} --shape 4,4,4 --axes nan,0,0,0,1,0,0,0,1", "finite"),
        (f"{READ} --device cuda:63", "cuda:63"),
        ("feed in.zarr --shape 100000,100000,100000", "100000"),
    ],
)
def test_a_bad_request(line, cause):
    write_zarr()
    refuse(line, cause)


@pytest.mark.parametrize(
    ("setting", "cause"), [("sigam = 1", "did you mean `sigma`"), ("sigma = 1e12", "1000")]
)
def test_a_bad_parameter(setting, cause):
    write_zarr()
    Path("recipe.toml").write_text(f'[[step]]\nop = "gaussian_blur"\n{setting}\n')
    refuse("apply recipe.toml in.zarr -o out.npy", cause)


@pytest.mark.parametrize(
    "line",
    [
        *(f"read in.zarr -o out.{extension}" for extension in ["npy", "tif", "zarr"]),
        "read in.zarr -o out.png --shape 1,64,64",
        "convert in.zarr out.zarr",
        "label in.zarr -o out.npy --threshold 200 --stats out.csv",
        "mesh in.zarr --iso 250 -o out.ply",
    ],
)
def test_a_disk_that_takes_no_more(line):
    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    write_zarr()
    # With SIGXFSZ still ignored, as in Python, a write past the limit fails as on a full disk.
    refuse(line, "File too large", preexec_fn=fill_disk, restore_signals=False)


@pytest.mark.skipif(DEVICE != "cpu", reason="the limit is on the host's memory")
def test_a_batch_that_does_not_fit_in_memory():
    def limit_memory():
        resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))

    write_zarr()
    refuse(
        "feed in.zarr --shape 1000,1000,1000 --batch 1", "out of memory", preexec_fn=limit_memory
    )


def test_dicom_is_refused_with_the_name_of_a_converter(refusal, server):
    Path("patient/series").mkdir(parents=True)
    for name in ["patient/series/IM0001", "slice.DCM"]:
        Path(name).write_bytes(bytes(128) + b"DICM" + bytes(99))
    shutil.make_archive("all", "zip", base_dir="patient")
    for path in [
        "slice.DCM",
        "patient/series/IM0001",
        "patient",
        "all.zip",
        server.url("slice.DCM"),
    ]:
        assert "dcm2niix" in refusal(path)
