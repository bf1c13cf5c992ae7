"""`voxfeed convert` to OME-Zarr against zarr-python and NumPy."""

import itertools
import json
import os
import subprocess
import sys

import numpy as np
import pytest
import tifffile
import zarr
from support import DEVICE, TYPES, noise, read, voxfeed


def convert(source, *flags):
    """The levels that zarr-python reads, and the image's metadata."""
    out = source.parent / "out.zarr"
    voxfeed("convert", source, out, *flags)
    group = zarr.open_group(out, mode="r")
    assert group.attrs["ome"]["version"] == "0.5"
    (image,) = group.attrs["ome"]["multiscales"]
    return [group[dataset["path"]] for dataset in image["datasets"]], image


def saved(folder, data):
    np.save(folder / "in.npy", data)
    return folder / "in.npy"


def corners(data, rank):
    """The corners of each cell along a new first axis, and which of them exist."""
    padding = [(0, 0)] * (data.ndim - rank) + [(0, length % 2) for length in data.shape[-rank:]]
    picks = list(itertools.product([slice(0, None, 2), slice(1, None, 2)], repeat=rank))
    padded = [np.pad(array, padding) for array in (data, np.ones(data.shape, bool))]
    return [np.stack([array[..., *pick] for pick in picks]) for array in padded]


def mean(data, rank=3):
    values, exists = corners(data, rank)
    count = exists.sum(axis=0)
    if data.dtype.kind == "f":
        return (values.sum(axis=0, dtype=np.longdouble) / count).astype(data.dtype)
    exact = object if data.itemsize == 8 else np.int64
    total, count = values.astype(exact).sum(axis=0), count.astype(exact)
    return ((2 * total + count) // (2 * count)).astype(data.dtype)


def mode(data, rank=3):
    values, exists = corners(data, rank)
    counts = np.stack([((values == corner) & exists).sum(axis=0) for corner in values]) * exists
    return np.where(counts == counts.max(axis=0), values, values.max()).min(axis=0)


def check_levels(levels, data, halve=mean, rank=3):
    np.testing.assert_array_equal(levels[0][:], data, strict=True)
    for fine, coarse in itertools.pairwise(levels):
        expected = halve(fine[:], rank)
        if data.dtype.kind == "f":
            rounding = 2 * np.finfo(data.dtype).eps * np.nanmax(np.abs(data))
            np.testing.assert_allclose(coarse[:], expected, rtol=0, atol=rounding, strict=True)
        else:
            np.testing.assert_array_equal(coarse[:], expected, strict=True)


def placements(image):
    steps = [dataset["coordinateTransformations"] for dataset in image["datasets"]]
    return [(scale["scale"], shift["translation"]) for scale, shift in steps]


def peak_bytes(*arguments):
    """Runs voxfeed, and gives the most memory that it held."""
    command = [os.environ["VOXFEED_BINARY"], *map(str, arguments), "--device", DEVICE]
    # A child starts from its parent's peak, so a small process stands between.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    return int(subprocess.check_output([sys.executable, "-c", measure, *command])) << 10


@pytest.mark.parametrize("dtype", TYPES)
def test_each_level_is_the_mean_of_the_last(tmp_path, dtype):
    data = noise((67, 33, 135), dtype)
    levels, image = convert(saved(tmp_path, data))
    assert [level.shape for level in levels] == [(67, 33, 135), (34, 17, 68), (17, 9, 34)]
    assert (levels[0].chunks, levels[0].shards) == ((64, 33, 64), (128, 33, 192))
    assert image["type"] == "mean"
    check_levels(levels, data)
    np.testing.assert_array_equal(read(tmp_path / "out.zarr", "--level", 2), levels[2][:])


@pytest.mark.parametrize("dtype", ["bool", "u1", "i2", "u8", "i8"])
def test_labels_take_the_least_of_the_most_frequent_ids(tmp_path, dtype):
    picks = np.random.default_rng(0).integers(0, 4, (37, 70, 131))
    if dtype == "bool":
        data = picks > 1
    else:
        limits = np.iinfo(dtype)
        data = np.array([limits.min, 1, limits.max - 1, limits.max], dtype)[picks]
    levels, image = convert(saved(tmp_path, data), "--labels")
    assert (len(levels), image["type"]) == (3, "mode")
    check_levels(levels, data, mode)


@pytest.mark.parametrize(
    ("names", "shape", "count"),
    [
        ("yx", (4200, 1031), 5),
        ("cyx", (3, 700, 1025), 3),
        ("zyx", (3, 2100, 300), 4),
        ("zyx", (530, 65, 1100), 6),
        ("czyx", (2, 65, 9, 70), 2),
        ("zyx", (1, 1, 1), 1),
        ("zyx", (0, 5, 5), 1),
    ],
)
def test_every_set_of_axes_spans_its_shards(tmp_path, names, shape, count):
    data, path = noise(shape, "u1"), tmp_path / "in.zarr"
    zarr.create_array(path, data=data, chunks=[100] * len(shape), dimension_names=list(names))
    levels, image = convert(path)
    assert [axis["name"] for axis in image["axes"]] == list(names)
    assert [level.metadata.dimension_names for level in levels] == [tuple(names)] * count
    check_levels(levels, data, rank=len(names.replace("c", "")))
    assert json.loads(voxfeed("info", tmp_path / "out.zarr", "--json"))["axes"] == names


def test_the_chosen_part_keeps_its_place_unit_and_fill(tmp_path):
    group = zarr.create_group(tmp_path / "in.zarr")
    data = noise((2, 3, 2, 20, 30), "i2")
    group.create_array("fine", shape=(2, 3, 2, 40, 60), dtype="i2")
    group.create_array("coarse", data=data, fill_value=-7)
    axes = [{"name": "t", "type": "time"}, {"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "nanometer"} for name in "zyx"]
    datasets = [
        {
            "path": path,
            "coordinateTransformations": [
                {"type": "scale", "scale": [1, 1, 40, step, step]},
                {"type": "translation", "translation": [0, 0, 100, -8, 5]},
            ],
        }
        for path, step in [("fine", 2), ("coarse", 4)]
    ]
    group.attrs["ome"] = {"version": "0.5", "multiscales": [{"axes": axes, "datasets": datasets}]}

    part = ["--level", 1, "--time", 1, "--channels", "2,0"]
    levels, image = convert(tmp_path / "in.zarr", *part, "--levels", 3)
    check_levels(levels, data[1, [2, 0]])
    assert image["axes"] == axes[1:]
    assert [level.fill_value for level in levels] == [-7] * 3
    # Z has length 1 at level 1, and is not halved again.
    assert placements(image) == [
        ([1, 40, 4, 4], [0, 100, -8, 5]),
        ([1, 80, 8, 8], [0, 120, -6, 7]),
        ([1, 80, 16, 16], [0, 120, -2, 11]),
    ]

    info = json.loads(voxfeed("info", tmp_path / "out.zarr", "--level", 1, "--json"))
    expected = {"levels": 3, "time_points": 1, "fill": -7, "unit": "nanometer"}
    expected |= {"voxel_size": [80, 8, 8], "offset": [120, -6, 7], "geotransform": None}
    assert {key: info[key] for key in expected} == expected
    assert json.loads(voxfeed("info", tmp_path / "in.zarr", "--json"))["time_points"] == 2


def test_an_imagej_stack_keeps_its_voxel_size(tmp_path):
    metadata = {"axes": "ZYX", "spacing": 3.0, "unit": "um"}
    data = noise((4, 5, 6), "u2")
    tifffile.imwrite(tmp_path / "in.tif", data, imagej=True, resolution=(4, 2), metadata=metadata)
    _, image = convert(tmp_path / "in.tif")
    assert [axis["unit"] for axis in image["axes"]] == ["micrometer"] * 3
    assert placements(image) == [([3, 0.5, 0.25], [0, 0, 0])]


def test_a_geotiff_keeps_its_place_and_nodata(tmp_path):
    tags = [
        (33550, "d", 3, (10.0, 20.0, 0.0)),
        (33922, "d", 6, (0.0, 0.0, 0.0, 500.0, 900.0, 0.0)),
        (42113, "s", 0, "-9999"),
    ]
    tifffile.imwrite(tmp_path / "in.tif", noise((5, 6), "f4"), extratags=tags)
    info = json.loads(voxfeed("info", tmp_path / "in.tif", "--json"))
    assert (info["geotransform"], info["fill"]) == ([500, 10, 0, 900, 0, -20], -9999)
    levels, image = convert(tmp_path / "in.tif", "--levels", 2)
    assert levels[1].fill_value == -9999
    assert placements(image) == [([-20, 10], [890, 505]), ([-40, 20], [880, 510])]


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [("f4", np.nan), ("f2", -np.inf), ("f8", 0.1), ("u8", 2**64 - 1), ("i1", -128), ("bool", True)],
)
def test_absent_chunks_stay_absent(tmp_path, dtype, fill):
    path = tmp_path / "in.zarr"
    array = zarr.create_array(path, shape=(8, 1100), chunks=(8, 64), dtype=dtype, fill_value=fill)
    array[:, :64] = 0
    levels, _ = convert(path)
    np.testing.assert_array_equal(levels[0][:], array[:], strict=True)
    np.testing.assert_array_equal(levels[2][:], array[::4, ::4], strict=True)
    np.testing.assert_array_equal(levels[2].fill_value, array.fill_value)


def test_an_almost_empty_terabyte_takes_little_memory_or_disk(tmp_path):
    path, out = tmp_path / "in.zarr", tmp_path / "out.zarr"
    shape = (70_001, 4000, 4000)
    array = zarr.create_array(path, shape=shape, chunks=(256,) * 3, dtype="u1", fill_value=3)
    box = np.s_[65_472:65_600, 2000:2100, 3900:]
    array[box] = data = noise((128, 100, 100), "u1")
    assert peak_bytes("convert", path, out) < 1 << 30

    group = zarr.open_group(out, mode="r")
    np.testing.assert_array_equal(group["0"][box], data)
    np.testing.assert_array_equal(group["2"][16_368:16_400, 500:525, 975:], mean(mean(data)))
    assert group["0"][0, 0, 0] == group["9"][0, 0, 0] == 3
    assert sum(file.stat().st_size for file in out.rglob("*")) < 3 * data.nbytes


def test_slices_too_large_to_hold_together_take_little_memory(tmp_path):
    """Each is one compressed strip, and the 64 of a layer of chunks are 1.3 GB."""
    (tmp_path / "slices").mkdir()
    rows, columns = np.ogrid[:3000, :3500]
    ramp = (rows * 7 + columns // 50).astype("u2")
    for z in range(66):
        name = tmp_path / "slices" / f"{z}.tif"
        tifffile.imwrite(name, ramp + z, compression="zstd", rowsperstrip=3000)
    assert peak_bytes("convert", tmp_path / "slices", tmp_path / "out.zarr") < 1 << 30

    group = zarr.open_group(tmp_path / "out.zarr", mode="r")
    z = np.arange(66, dtype="u2")[:, None, None]
    for y, x in [np.s_[:, 3490:], np.s_[2990:, :]]:
        np.testing.assert_array_equal(group["0"][:, y, x], ramp[y, x] + z)
    np.testing.assert_array_equal(group["1"][:, 1495:], mean(ramp[2990:] + z))
    assert sorted(os.listdir(tmp_path)) == ["out.zarr", "slices"]
