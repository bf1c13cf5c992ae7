"""`voxfeed label`, against SciPy and scikit-image."""

import csv

import numpy as np
import pytest
import zarr
from PIL import Image
from scipy import ndimage
from skimage import measure
from support import TYPES, noise, voxfeed

REACH = {4: 1, 8: 2, 6: 1, 18: 2, 26: 3}
BOTH_WAYS = pytest.mark.parametrize("way", [[], ["--sparse"]], ids=["dense", "sparse"])


def label(data, *flags):
    np.save("in.npy", data)
    printed = voxfeed("label", "in.npy", "-o", "out.npy", *flags)
    labels = np.load("out.npy")
    assert labels.dtype == np.uint32
    return labels, int(printed.removeprefix(b"components: "))


def with_scipy(mask, neighbours):
    return ndimage.label(mask, ndimage.generate_binary_structure(mask.ndim, REACH[neighbours]))


def check(mask, neighbours, *flags):
    labels, count = label(mask, "--connectivity", neighbours, *flags)
    expected, expected_count = with_scipy(mask, neighbours)
    np.testing.assert_array_equal(labels, expected)
    assert count == expected_count
    return count


def speckles(shape, share):
    return np.random.default_rng(1).random(shape) < share


@BOTH_WAYS
@pytest.mark.parametrize(
    ("neighbours", "share"), [(4, 0.58), (8, 0.4), (6, 0.31), (18, 0.14), (26, 0.1)]
)
def test_noise_near_percolation(neighbours, share, way):
    shape = (301, 533) if neighbours in (4, 8) else (45, 70, 99)
    assert check(speckles(shape, share), neighbours, *way) > 1000


@BOTH_WAYS
def test_a_checkerboard(way):
    assert check(np.indices((100,) * 3).sum(0) % 2 == 0, 6, *way) == 500_000


@BOTH_WAYS
def test_a_serpentine(way):
    mask = np.zeros((4001, 250), np.uint8)
    mask[::2] = mask[1::4, -1] = mask[3::4, 0] = 1
    assert check(mask, 4, *way) == 1


@BOTH_WAYS
def test_an_empty_mask(way):
    assert check(np.zeros((9, 10, 11), np.uint8), 26, *way) == 0


@pytest.mark.parametrize("dtype", TYPES)
def test_the_threshold_is_compared_as_numpy_does(dtype):
    data = noise((6, 20, 37), dtype)
    threshold = -0.3 if data.dtype.kind in "fi" else float(data.max()) / 2
    labels, _ = label(data, "--threshold", threshold)
    np.testing.assert_array_equal(labels, with_scipy(data > threshold, 6)[0])


def test_equal_ids_join_within_each_channel():
    ids = np.random.default_rng(2).integers(0, 4, (2, 9, 30, 41), dtype=np.uint16)
    labels, _ = label(ids, "--multi-label", "--connectivity", 18)
    np.testing.assert_array_equal(labels, [measure.label(one, connectivity=2) for one in ids])


@BOTH_WAYS
@pytest.mark.parametrize("shape", [(20, 33, 47), (90, 75)])
def test_statistics(shape, way):
    labels, count = label(speckles(shape, 0.3), "--stats", "stats.csv", *way)
    with open("stats.csv", newline="") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == count
    for row, region in zip(rows, measure.regionprops(labels), strict=True):
        low, high, centroid = (
            [float(row[f"{name}_{axis}"]) for axis in "zyx"[-len(shape) :]]
            for name in ("min", "max", "centroid")
        )
        assert (int(row["label"]), int(row["size"])) == (region.label, region.area)
        assert (*low, *np.add(high, 1)) == region.bbox
        np.testing.assert_allclose(centroid, region.centroid, rtol=1e-12)


@BOTH_WAYS
def test_filters_keep_the_order_and_close_the_gaps(way):
    mask = speckles((20, 33, 47), 0.25)
    everything, _ = with_scipy(mask, 6)
    sizes = np.bincount(everything.ravel())
    in_range = [id for id in range(1, len(sizes)) if 3 <= sizes[id] <= 20]
    kept = sorted(in_range, key=lambda id: -sizes[id])[:40]
    labels, count = label(mask, "--min-size", 3, "--max-size", 20, "--largest", 40, *way)
    np.testing.assert_array_equal(labels, with_scipy(np.isin(everything, kept), 6)[0])
    assert count == 40


def test_a_png_holds_16_bit_ids():
    mask = speckles((80, 90), 0.3)
    np.save("in.npy", mask)
    voxfeed("label", "in.npy", "-o", "out.PNG")
    np.testing.assert_array_equal(Image.open("out.PNG"), with_scipy(mask, 4)[0])


@BOTH_WAYS
def test_absent_chunks_count_if_the_fill_value_does(way):
    array = zarr.create_array(
        "in.zarr", shape=(40, 50, 60), chunks=(9,) * 3, dtype="u1", fill_value=7
    )
    array[18:22] = speckles((4, 50, 60), 0.02)
    voxfeed("label", "in.zarr", "-o", "out.zarr", *way)
    np.testing.assert_array_equal(zarr.open_array("out.zarr")[:], with_scipy(array[:], 6)[0])


def test_a_volume_larger_than_memory_is_streamed():
    array = zarr.create_array("in.zarr", shape=(9000,) * 3, chunks=(100,) * 3, dtype="u1")
    mask, places = speckles((70, 80, 90), 0.3), [(150, 8900, 30), (8000, 170, 4070)]
    boxes = [tuple(map(slice, place, np.add(place, mask.shape))) for place in places]
    for box in boxes:
        array[box] = mask
    expected, count = with_scipy(mask, 6)
    assert voxfeed("label", "in.zarr", "-o", "out.zarr") == b"components: %d\n" % (2 * count)
    for number, box in enumerate(boxes):
        labels = zarr.open_array("out.zarr")[box]
        np.testing.assert_array_equal(labels, expected + number * count * mask)
