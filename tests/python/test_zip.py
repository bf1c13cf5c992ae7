"""Zarr in a zip archive, against zarr-python."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
import zarr
from support import check, check_boxes, info, noise, read, voxfeed

SHAPE = (9, 21, 26)
LAYOUTS = [
    {"zarr_format": 2},
    {"zarr_format": 2, "chunk_key_encoding": {"name": "v2", "separator": "/"}},
    {"compressors": None},
    {"shards": (8, 16, 16)},
]


def save(data, name="a.zarr.zip", method=zipfile.ZIP_STORED, chunks=(4, 8, 8), **options):
    with zarr.storage.ZipStore(name, mode="w", compression=method) as store:
        zarr.create_array(store, data=data, chunks=chunks, **options)
    return name


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_versions_shards_and_methods(layout, method, server):
    data = noise(SHAPE, "u2")
    data[:4, :8] = 0
    check_boxes(save(data, "a.Zip", method, **layout), data, 3)
    check(server.url("a.Zip"), data)


@pytest.mark.filterwarnings("ignore:Duplicate name")
def test_the_last_copy_of_a_file_counts():
    with zarr.storage.ZipStore("a.zip", mode="w") as store:
        array = zarr.create_array(store, shape=(4, 4), chunks=(4, 4), dtype="u1")
        array[:], array[:] = 1, 2
    check("a.zip", np.full((4, 4), 2, "u1"))


def test_a_zipped_folder_of_an_ome_image_with_labels(server):
    data = noise((70, 80, 90), "u1")
    np.save("a.npy", data)
    voxfeed("convert", "a.npy", "scan.zarr")
    zarr.create_group("scan.zarr/labels", attributes={"ome": {"labels": ["cells"]}})
    voxfeed("convert", "a.npy", "cells.zarr", "--labels")
    Path("cells.zarr").rename("scan.zarr/labels/cells")
    shutil.make_archive("a", "zip", base_dir="scan.zarr")
    for root in ["a.zip", server.url("a.zip")]:
        assert info(root) == info("scan.zarr")
        check(root, zarr.open_array("scan.zarr/1")[:], "--level", 1)
        check(f"{root}/scan.zarr/labels/cells", data)
        voxfeed("convert", root, "again.zarr")
        np.testing.assert_array_equal(zarr.open_array("again.zarr/labels/cells/0"), data)


def test_paths_within_the_archive(refusal):
    data = noise(SHAPE, "u1")
    with zarr.storage.ZipStore("a.zip", mode="w") as store:
        root = zarr.create_group(store)
        root.create_array("raw", data=data)
        root.create_array("labels/ids", data=data[1:])
    check("a.zip/raw", data)
    check("a.zip/labels", data[1:])
    assert "labels/ids, raw" in refusal("a.zip")
    assert "rwa: the archive holds nothing" in refusal("a.zip/rwa")


@pytest.mark.parametrize("shards", [None, (64, 128, 128)])
def test_only_what_a_box_touches_is_fetched(shards, server):
    data = noise((128, 256, 256), "u2")
    save(data, chunks=(32, 32, 32), shards=shards)
    box = read(server.url("a.zarr.zip"), origin=[70, 70, 70], shape=[20, 20, 20])
    np.testing.assert_array_equal(box, data[70:90, 70:90, 70:90])
    assert sum(server.sent) < data.nbytes / 50
    assert len(server.sent) < 20


def test_zip64(monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    check(save(noise(SHAPE, "u1")), noise(SHAPE, "u1"))


def test_a_server_folder_that_is_named_like_a_file_is_still_a_folder(server):
    data = noise(SHAPE, "u1")
    for name in ["old.zip/a.zarr", "old.h5/a.zarr", "scan.rec", "scan.zip"]:
        zarr.create_array(name, data=data)
        check(server.url(name), data)


def test_what_is_refused(refusal):
    data = noise(SHAPE, "u2")
    assert "zip compression" in refusal(save(data, method=zipfile.ZIP_LZMA))
    damaged = bytearray(Path(save(data, compressors=None)).read_bytes())
    damaged[damaged.index(data[0, 0, :8].tobytes())] ^= 1
    Path("a.zip").write_bytes(damaged)
    assert "chunk c/0/0/0: its checksum" in refusal("a.zip")
    Path("a.zip").write_bytes(damaged[:-30])
    assert "cut short" in refusal("a.zip")
