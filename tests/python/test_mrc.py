"""MRC, against mrcfile."""

import itertools
import struct

import mrcfile
import numpy as np
import pytest
from support import affine, check, check_boxes, feed, info, noise, read

SHAPE = (5, 6, 7)


def save(name, data, sides=(1.5, 2.5, 4), **options):
    with mrcfile.new(name, data, overwrite=True, **options) as file:
        file.voxel_size = sides
    return name


def patch(name, offset, layout, *values):
    with open(name, "r+b") as file:
        file.seek(offset)
        file.write(struct.pack(layout, *values))


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("dtype", ["i1", "i2", "u2", "f2", "f4"])
def test_modes(dtype, order):
    check(save("a.mrc", noise(SHAPE, order + dtype)), mrcfile.read("a.mrc"))


@pytest.mark.parametrize("name", ["a.mrc", "a.REC", "a.map", "a.mrcs", "a.map.gz"])
def test_names_and_the_place(name, server):
    data = noise(SHAPE, "f4")
    with mrcfile.new(name, data, compression="gzip" if "gz" in name else None) as file:
        file.set_extended_header(np.zeros(1001, "V1"))
        file.voxel_size, file.header.origin = (1.5, 2.5, 4), (10, -20, 30)
    check_boxes(name, data, 3)
    check(server.url(name), data)
    found = [info(name)[key] for key in ["voxel_size", "offset", "unit"]]
    assert found == [[4, 2.5, 1.5], [30, -20, 10], "angstrom"]


@pytest.mark.parametrize("order", list(itertools.permutations([1, 2, 3])))
def test_the_axis_order_is_undone(order):
    zyx = noise(SHAPE, "i2")
    with mrcfile.new("a.map", zyx.transpose([3 - axis for axis in order[::-1]]).copy()) as file:
        header = file.header
        header.mapc, header.mapr, header.maps = order
        header.nxstart, header.nystart, header.nzstart = (10 * axis for axis in order)
        header.mx, header.my, header.mz, header.cella = 7, 6, 5, (7, 12, 15)
    check_boxes("a.map", zyx, 3)
    expected = [[1, 0, 0, 10], [0, 2, 0, 40], [0, 0, 3, 90], [0, 0, 0, 1]]
    np.testing.assert_array_equal(affine("a.map"), expected)


def test_a_crystal_has_slanted_axes():
    patch(save("a.map", noise(SHAPE, "f4")), 52, "<3f", 80, 100, 120)
    a, b, c = affine("a.map")[:3, :3].T / [[1.5], [2.5], [4]]
    np.testing.assert_allclose(np.degrees(np.arccos([b @ c, a @ c, a @ b])), [80, 100, 120])


def test_images_stacks_and_unset_sizes():
    data = noise((3, *SHAPE), "f4")
    check(save("image.mrc", data[0, 0]), data[0, 0])
    assert info("image.mrc")["voxel_size"] == [2.5, 1.5]
    check(save("volumes.mrc", data), data)
    check("volumes.mrc", data[1], "--time", 1)
    with mrcfile.new("particles.mrcs", data[0]) as file:
        file.set_image_stack()
        file.voxel_size = (2, 2, 0)
    check("particles.mrcs", data[0])
    assert info("particles.mrcs")["voxel_size"] == [None, 2, 2]
    assert info(save("unset.mrc", data[0], sides=0))["voxel_size"] is None


def test_the_bytes_of_imod_are_unsigned_unless_it_says_otherwise():
    data = noise(SHAPE, "i1")
    patch(save("a.rec", data), 152, "<4si", b"IMOD", 0)
    check("a.rec", data.view("u1"))
    patch("a.rec", 156, "<i", 1)
    check("a.rec", data)


def test_a_file_of_100_gigabytes_is_read_by_rows(server):
    shape, row = (1500, 4096, 4096), noise(64, "f4")
    patch(save("a.rec", noise(SHAPE, "f4")), 0, "<3i", *shape[::-1])
    with open("a.rec", "r+b") as file:
        file.truncate(1024 + 4 * np.prod(shape))
        file.seek(1024 + 4 * np.ravel_multi_index((1499, 4000, 100), shape))
        file.write(row.tobytes())
    for path in ["a.rec", server.url("a.rec")]:
        box = read(path, origin=[1498, 4000, 100], shape=[2, 2, 64])
        np.testing.assert_array_equal(box, [[row * 0, row * 0], [row, row * 0]])
    assert sum(server.sent) < 3 << 20


def test_a_mask_with_the_default_voxel_size_lines_up_by_index():
    data = noise(SHAPE, "i1")
    batch = feed(save("a.mrc", data, 13.48), SHAPE, "--label", save("b.mrc", data, 1))
    np.testing.assert_array_equal(batch["label"][0, 0], data)


def test_what_is_refused(refusal):
    assert "complex" in refusal(save("a.mrc", noise(SHAPE, "f4").astype("c8")))
    for offset, value, cause in [(0, -1, "negative"), (12, 77, "mode 77"), (64, 2, "axis order")]:
        patch(save("a.mrc", noise(SHAPE, "f4")), offset, "<i", value)
        assert cause in refusal("a.mrc")
    patch(save("a.mrc", noise(SHAPE, "f4")), 0, "<3i", *[100_000] * 3)
    assert "cut short" in refusal("a.mrc")
