"""HDF5, against h5py."""

import ctypes
import itertools
import json
import subprocess
from pathlib import Path

import h5py
import hdf5plugin
import numpy as np
import pytest
from support import TYPES, check, check_boxes, feed, info, noise, read

SHAPE, CHUNKS = (9, 21, 26), (4, 8, 8)
FILTERS = {
    "none": {},
    "gzip": {"compression": "gzip"},
    "shuffle": {"shuffle": True},
    "all": {"compression": "gzip", "shuffle": True, "fletcher32": True},
    "fletcher32": {"fletcher32": True},
    "lzf": {"compression": "lzf", "shuffle": True},
    "blosc": hdf5plugin.Blosc("lz4"),
    "blosc-zstd": hdf5plugin.Blosc("zstd", shuffle=hdf5plugin.Blosc.BITSHUFFLE),
    "zstd": hdf5plugin.Zstd(),
    "bzip2": hdf5plugin.BZip2(),
}


def save(data, name="a.h5", libver="earliest", attributes=None, **options):
    with h5py.File(name, "w", libver=libver) as file:
        file.create_dataset("volumes/raw", data=data, **options).attrs.update(attributes or {})
    return name


def partly_noise(dtype="u2"):
    """Some chunks compress. HDF5 stores the others without their compression."""
    data = noise(SHAPE, dtype)
    data[4:] //= 1 << (8 * data.itemsize - 2)
    return data


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize("filters", FILTERS)
def test_filters_in_old_and_new_files(filters, libver, server):
    data = partly_noise()
    check(save(data, libver=libver, chunks=CHUNKS, **FILTERS[filters]), data)
    check(server.url("a.h5/volumes/raw"), data)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("dtype", TYPES)
def test_types(dtype, order):
    data = noise(SHAPE, np.dtype(dtype).newbyteorder(order))
    check(save(data), data)
    check(save(data, chunks=(3, 7, 5), **FILTERS["all"]), data)


@pytest.mark.parametrize("libver", ["earliest", "v110", "latest"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"chunks": SHAPE, "compression": "gzip"},
        {"chunks": (1, 2, 2)},
        {"chunks": (1, 2, 2), "maxshape": (None, 21, 26), "compression": "lzf"},
        {"chunks": (1, 2, 2), "maxshape": (20, None, 40)},
        {"chunks": (1, 2, 2), "maxshape": (None, None, 26), "compression": "gzip"},
        {"chunks": CHUNKS, "maxshape": (20, 30, 40)},
    ],
)
def test_every_kind_of_index(options, libver):
    data = partly_noise()
    check(save(data, libver=libver, **options), data)


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize(
    "maxshape", [None, (50, 60, 700), (None, 40, 600), (30, 40, None), (None, 40, None)]
)
def test_a_large_index_with_holes_is_read_only_where_it_is_needed(maxshape, libver, server):
    data = noise((30, 40, 600), "u1")
    data[10:20], data[:, :, 100:400] = 0, 0
    with h5py.File("a.h5", "w", libver=libver) as file:
        options = {"chunks": (2, 2, 2), "maxshape": maxshape, "fletcher32": True}
        dataset = file.create_dataset("raw", data.shape, "u1", **options)
        for z, x in itertools.product(np.s_[20:, :10], np.s_[400:, :100]):
            dataset[z, :, x] = data[z, :, x]
    check("a.h5", data)
    box = read(server.url("a.h5"), origin=[28, 20, 500], shape=[2, 2, 20])
    np.testing.assert_array_equal(box, data[28:, 20:22, 500:520])
    is_read_whole = libver == "latest" and maxshape == (None, 40, None)
    assert sum(server.sent) < Path("a.h5").stat().st_size * (3 if is_read_whole else 1 / 3)


@pytest.mark.parametrize("libver", ["earliest", "latest"])
def test_a_user_block_compact_storage_and_early_allocation(libver):
    data = noise((4, 5, 6), "i4")
    compact, early = (h5py.h5p.create(h5py.h5p.DATASET_CREATE) for _ in range(2))
    compact.set_layout(h5py.h5d.COMPACT)
    early.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    with h5py.File("a.HDF5", "w", libver=libver, userblock_size=512) as file:
        file.create_dataset("compact", data=data, dcpl=compact)
        file.create_dataset("early", data=data, dcpl=early, chunks=(2, 2, 4))
        file["plain"], file["link"] = data, h5py.SoftLink("/early")
    for name in ["compact", "early", "plain", "link"]:
        check(f"a.HDF5/{name}", data)


@pytest.mark.parametrize(
    ("dtype", "fill"), [("u8", 2**64 - 1), (">i2", -7), ("f2", 1.5), ("f4", np.nan), ("bool", True)]
)
def test_what_was_never_written_is_the_fill_value(dtype, fill):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("some", SHAPE, dtype, chunks=CHUNKS, fillvalue=fill)[5, 3:12, 7] = 0
        file.create_dataset("none", SHAPE, dtype, fillvalue=fill)
        for name in list(file):
            file.flush()
            check_boxes(f"a.h5/{name}", file[name][:], 3, fill=np.array(fill, dtype))


def test_paths_within_the_file(refusal, server):
    data = noise(SHAPE, "u1")
    with h5py.File("a.hdf", "w") as file:
        file["volumes/raw data"], file["volumes/labels/ids"], file["list"] = data, data[1:], [1, 2]
    for root in ["a.hdf", server.url("a.hdf")]:
        check(f"{root}/volumes/raw data", data)
        check(f"{root}/volumes/labels/", data[1:])
        assert "volumes/raw data, volumes/labels/ids" in refusal(root)
        assert "the file has volumes/raw data" in refusal(f"{root}/volumes/rwa")


def test_cremi_labels_line_up_by_resolution_and_offset():
    labels = np.full(SHAPE, 0, "u8")
    labels[2:6, 5:15, 7:20] = noise((4, 10, 13), "u8") >> 1
    with h5py.File("a.hdf", "w") as file:
        file["raw"], file["ids"] = noise(SHAPE, "u1"), labels[2:6, 5:15, 7:20]
        file["raw"].attrs["resolution"] = [40.0, 4.0, 4.0]
        file["ids"].attrs.update(resolution=[40, 4, 4], offset=[80, 20, 28])
    found = [info("a.hdf/ids")[key] for key in ["voxel_size", "offset", "unit"]]
    assert found == [[40, 4, 4], [80, 20, 28], "nm"]
    batch = feed("a.hdf/raw", SHAPE, "--label", "a.hdf/ids")
    np.testing.assert_array_equal(batch["label"][0, 0], labels)


@pytest.mark.parametrize("chunks", [None, (2, 2, 3, 3, 2)])
def test_the_axes_and_the_voxel_size_of_ilastik(chunks):
    data = noise((3, 4, 5, 6, 2), "f4")
    tags = json.dumps({"axes": [{"key": key, "typeFlags": 2} for key in "tzyxc"]})
    save(data, attributes={"axistags": tags, "element_size_um": [2, 0.5, 0.25]}, chunks=chunks)
    check("a.h5", np.moveaxis(data[1], -1, 0), "--time", 1)
    assert [info("a.h5")[key] for key in ["voxel_size", "unit"]] == [[2, 0.5, 0.25], "um"]


def test_labelled_dimensions_a_nodata_and_attributes_of_any_kind():
    data = noise((5, 6, 3), "i2")
    with h5py.File("a.h5", "w") as file:
        image = file.create_dataset("image", data=data)
        for dimension, label in zip(image.dims, "yxc", strict=True):
            dimension.label = label
        file["x"] = np.arange(6)
        file["x"].make_scale()
        image.dims[1].attach_scale(file["x"])
        image.attrs.update(_FillValue=np.int16(-9999), resolution="high", empty=h5py.Empty("f"))
        image.attrs.update(record=np.zeros(2, "i4,f8"), flag=True, matrix=np.eye(3), z=1j)
    check("a.h5", np.moveaxis(data, -1, 0))
    assert [info("a.h5")[key] for key in ["nodata", "voxel_size"]] == [-9999, None]


@pytest.mark.parametrize("options", [{}, {"chunks": (32, 32, 32), "compression": "gzip"}])
def test_only_what_a_box_touches_is_fetched(options, server):
    data = noise((128, 256, 512), "u2")
    save(data, **options)
    box = read(server.url("a.h5"), origin=[70, 70, 70], shape=[2, 20, 20])
    np.testing.assert_array_equal(box, data[70:72, 70:90, 70:90])
    assert sum(server.sent) < data.nbytes / 20


def test_a_resolution_has_its_own_unit_or_one_that_fits(capfd):
    data = noise(SHAPE, "u1")
    with h5py.File("a.h5", "w") as file:
        file["raw"], file["unitless"], file["ids"] = data, data, data
        file["raw"].attrs.update(resolution=[2, 0.5, 0.5], unit="um", units="counts")
        file["unitless"].attrs["resolution"] = [2, 0.5, 0.5]
        file["ids"].attrs.update(element_size_um=[2, 0.5, 0.5], resolution=[1, 1, 1])
    batch = feed("a.h5/raw", SHAPE, "--label", "a.h5/ids")
    np.testing.assert_array_equal(batch["label"][0, 0], data)
    with pytest.raises(subprocess.CalledProcessError):
        feed("a.h5/unitless", SHAPE, "--label", "a.h5/ids")
    assert "quite another place" in capfd.readouterr().err


@pytest.mark.parametrize("libver", ["earliest", "v110", "latest"])
@pytest.mark.parametrize("filters", ["shuffle", "all"])
def test_chunks_on_the_edge_may_be_stored_without_their_filters(filters, libver):
    data, settings = partly_noise(), h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    settings.set_chunk(CHUNKS)
    # h5py has no name for H5D_CHUNK_DONT_FILTER_PARTIAL_CHUNKS.
    assert ctypes.CDLL(h5py.h5p.__file__).H5Pset_chunk_opts(ctypes.c_int64(settings.id), 2) == 0
    settings.set_shuffle()
    if filters == "all":
        settings.set_deflate(1)
    with h5py.File("a.h5", "w", libver=libver) as file:
        space = h5py.h5s.create_simple(SHAPE)
        h5py.Dataset(h5py.h5d.create(file.id, b"raw", h5py.h5t.STD_U16LE, space, settings))[:] = (
            data
        )
    check("a.h5", data)


def test_blosc_is_decoded_on_the_device():
    data = partly_noise()
    check(save(data, chunks=CHUNKS, **FILTERS["blosc"]), data, "--decode", "device")


def test_what_is_refused(refusal):
    data = noise(SHAPE, "u2")
    assert "scaleoffset" in refusal(save(data, scaleoffset=0))
    assert "data type" in refusal(save(data.astype("c8")))
    bfloat16 = h5py.h5t.IEEE_F32LE.copy()
    bfloat16.set_fields(15, 7, 8, 0, 7)
    bfloat16.set_precision(16)
    bfloat16.set_size(2)
    with h5py.File("a.h5", "w") as file:
        h5py.h5d.create(file.id, b"brain", bfloat16, h5py.h5s.create_simple(SHAPE))
    assert "data type" in refusal("a.h5")
    Path("outside.raw").touch()
    assert "external" in refusal(save(data, external=[("outside.raw", 0, data.nbytes)])).lower()
    with h5py.File("b.h5", "w", libver="latest") as file:
        layout = h5py.VirtualLayout(SHAPE, "u2")
        layout[:] = h5py.VirtualSource(save(data), "volumes/raw", SHAPE)
        file.create_virtual_dataset("virtual", layout)
        file["link"] = h5py.ExternalLink("a.h5", "volumes/raw")
    assert "virtual" in refusal("b.h5/virtual")
    assert "link to another file" in refusal("b.h5/link")
    Path("four.hdf").write_bytes(b"\x0e\x03\x13\x01" + bytes(999))
    assert "HDF4" in refusal("four.hdf")

    damaged = bytearray(Path(save(data, chunks=CHUNKS, fletcher32=True)).read_bytes())
    damaged[damaged.index(data[0, 0, :8].tobytes())] ^= 1
    Path("a.h5").write_bytes(damaged)
    assert "a.h5/volumes/raw: cannot read chunk 0.0.0: its fletcher32" in refusal("a.h5")
