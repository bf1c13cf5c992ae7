"""Runs the command line: VOXFEED_BINARY names the program, and VOXFEED_TEST_DEVICE the device."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np

DEVICE = os.environ.get("VOXFEED_TEST_DEVICE", "cpu")
TYPES = ["bool", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]


def voxfeed(*arguments):
    command = [os.environ["VOXFEED_BINARY"], *map(str, arguments), "--device", DEVICE]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def read(path, *flags, **lists):
    folder = Path(path).parent
    out = folder / "out.npy" if folder.is_dir() else Path("out.npy")
    for name, values in lists.items():
        flags += (f"--{name}", ",".join(map(str, np.ravel(values))))
    voxfeed("read", path, "-o", out, *flags)
    return np.load(out)


def info(path, *flags):
    return json.loads(voxfeed("info", path, "--json", *flags))


def affine(path, *flags):
    """The place as nibabel has it: a matrix from XYZ indices to XYZ positions."""
    found = info(path, *flags)
    rank = len(found["offset"])
    matrix = np.eye(rank + 1)
    directions = np.array(found["directions"] or np.eye(rank))
    matrix[:rank, :rank] = (directions.T * found["voxel_size"])[::-1, ::-1]
    matrix[:rank, rank] = found["offset"][::-1]
    return matrix


def check(path, data, *flags):
    """The whole array, bit for bit."""
    expected, actual = data.astype(data.dtype.newbyteorder("=")), read(path, *flags)
    np.testing.assert_array_equal(actual, expected, strict=True)
    assert actual.tobytes() == expected.tobytes()


def recipe(*steps):
    Path("recipe.toml").write_text(f"step = [{', '.join(steps)}]")
    return "recipe.toml"


def apply(path, *steps, flags=()):
    voxfeed("apply", recipe(*steps), path, "-o", "out.npy", *flags)
    return np.load("out.npy")


def feed(path, shape, *flags, samples=1):
    """Each array of the one batch, by its name."""
    sizes = ["--shape", ",".join(map(str, shape)), "--samples", samples, "--batch", samples]
    voxfeed("feed", path, *sizes, "-o", "batches", *flags)
    return {file.stem[7:]: np.load(file) for file in Path("batches").glob("000000.*.npy")}


def noise(shape, dtype):
    rng, dtype = np.random.default_rng(0), np.dtype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        native = dtype.newbyteorder("=")
        return rng.integers(limits.min, limits.max, shape, dtype=native).astype(dtype)
    values = rng.normal(size=shape)
    return values > 0 if dtype.kind == "b" else values.astype(dtype)


def check_boxes(path, data, rank, fill=0):
    """The whole array, and a box over its edges by the host's copy and by the sampler."""
    expected = data.astype(data.dtype.newbyteorder("="))
    np.testing.assert_array_equal(read(path), expected, strict=True)

    padding = [(0, 0)] * (data.ndim - rank) + [(2, 3)] * rank
    expected = np.pad(expected, padding, constant_values=fill)
    box = {"origin": [-2] * rank, "shape": expected.shape[-rank:]}
    np.testing.assert_array_equal(read(path, **box), expected, strict=True)
    sampled = read(path, "--interpolation", "nearest", axes=np.eye(rank), **box)
    np.testing.assert_array_equal(sampled, expected, strict=True)
