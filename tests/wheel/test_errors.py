"""Errors are Python's own, and name their cause."""

import http.server
import shutil
import threading
from pathlib import Path

import numpy as np
import pytest
import voxfeed as vf
from tools import DEVICE
from voxfeed import steps

ARRAY = np.zeros((4, 4, 4), np.uint8)
BATCH = ARRAY[None, None]


def crops(shape=(2, 2, 2), samples=4, **options):
    return vf.RandomCrops([vf.Case(ARRAY)], shape, samples, **options)


@pytest.mark.parametrize(
    ("call", "error", "reason"),
    [
        (lambda: vf.Volume("absent.zarr"), FileNotFoundError, "absent.zarr"),
        (lambda: vf.Pipeline.load(Path("absent.toml")), FileNotFoundError, "absent.toml"),
        (lambda: vf.Collection("absent/*.nii"), FileNotFoundError, "absent"),
        (lambda: vf.CollectionStatistics.load("absent.json"), FileNotFoundError, "absent.json"),
        (lambda: vf.Volume("a.zarr", levle=1), TypeError, "no option 'levle', only level"),
        (lambda: vf.Volume("a.zarr", level=-1), ValueError, "level must be at least 0"),
        (lambda: vf.Volume([[1]]), TypeError, "not from list"),
        (lambda: vf.Volume(ARRAY, level=1), TypeError, "no option 'level'"),
        (lambda: vf.Volume(ARRAY.astype(complex)), ValueError, "complex128"),
        (lambda: vf.Volume(ARRAY.ravel()), ValueError, "array in memory"),
        (lambda: vf.Volume(np.ma.masked_equal(ARRAY, 0)), TypeError, "masked array"),
        (lambda: vf.Volume(ARRAY, nodata=-1), ValueError, "-1"),
        (lambda: vf.Case(ARRAY).with_array("a", ARRAY, "ink"), ValueError, "role must be one of"),
        (lambda: vf.Case(ARRAY).region((0, 0, 0), (9, 9, 9)), ValueError, "region"),
        (lambda: vf.RandomCrops([ARRAY], (2, 2, 2), 1), TypeError, "must be a voxfeed.Case"),
        (lambda: vf.RandomCrops([], (2, 2, 2), 1), ValueError, "case"),
        (lambda: crops((2, 2)), ValueError, "needs 3 numbers, not 2"),
        (lambda: crops((2, -2, 2)), ValueError, "shape must be at least 0"),
        (lambda: crops(2), TypeError, "shape must be a list or a tuple"),
        (lambda: crops(samples=1e5), TypeError, "samples must be a whole number"),
        (lambda: crops(foreground=0.5), ValueError, "label"),
        (lambda: vf.DataLoader([1, 2]), TypeError, "must be a voxfeed.Dataset"),
        (lambda: vf.DataLoader(crops(), 0), ValueError, "batch_size"),
        (lambda: vf.DataLoader(crops(), seed=-1), ValueError, "seed"),
        (lambda: vf.DataLoader(crops(), device="tpu"), ValueError, "tpu"),
        (lambda: vf.DataLoader(crops(), device="cuda:99"), RuntimeError, "cuda:99"),
        (lambda: vf.DataLoader(crops(), tail="last"), ValueError, "tail must be one of"),
        (lambda: vf.DataLoader(crops(), rank=1), ValueError, "both rank and world"),
        (lambda: vf.DataLoader(crops(), rank=2, world=2), ValueError, "rank"),
        (lambda: vf.DataLoader(crops(), pipeline=[]), TypeError, "must be a voxfeed.Pipeline"),
        (lambda: steps.GaussianBlur(), TypeError, "GaussianBlur.. missing .* 'sigma'"),
        (lambda: steps.GaussianBlur(1, prob=0.5), TypeError, "'prob'; it takes sigma"),
        (lambda: steps.GaussianBlur(-1), ValueError, "^gaussian_blur: sigma"),
        (lambda: steps.GaussianBlur(object()), TypeError, "sigma"),
        (lambda: steps.GaussianNoise((0, 0.1)), ValueError, r"voxfeed.uniform\(low"),
        (lambda: steps.OneOf([steps.Invert()], [1, 2]), ValueError, "1 steps, but 2 weights"),
        (lambda: vf.Pipeline([steps.Invert]), TypeError, "must be a voxfeed.Step"),
        (lambda: vf.Pipeline.from_toml("[[step]]\nop = 'blurr'"), ValueError, "line 2"),
        (lambda: vf.Pipeline()(ARRAY), ValueError, "neither NCYX nor NCZYX"),
        (lambda: vf.Pipeline()({"image": BATCH, "label": BATCH[:, 0]}), ValueError, "of channels"),
        (lambda: vf.Pipeline()({"image": BATCH, "label": BATCH[:0]}), ValueError, "of samples"),
        (
            lambda: vf.CollectionStatistics.of(vf.Case(ARRAY)).median_spacing,
            ValueError,
            "voxel size",
        ),
        (lambda: vf.Pipeline()({"ink": ARRAY[None]}), ValueError, "'ink' needs a role"),
        (lambda: vf.Pipeline()({"label": 1j * ARRAY[None]}), ValueError, "voxels cannot be"),
    ],
)
def test_a_bad_call_names_its_cause(call, error, reason):
    with pytest.raises(error, match=reason):
        call()


def test_a_server_that_refuses_is_a_permission_error():
    class Refusing(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(403)

        do_HEAD = do_GET

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            with pytest.raises(PermissionError, match="403"):
                vf.Volume(f"http://127.0.0.1:{server.server_port}/scan.tif")
        finally:
            server.shutdown()


def test_a_damaged_chunk_is_an_os_error_that_names_it(scans):
    shutil.copytree(scans / "scan.zarr", "scan.zarr")
    Path("scan.zarr/0/c/0/0/0").write_bytes(b"damaged")
    volume = vf.Volume("scan.zarr")
    with pytest.raises(OSError, match="c/0/0/0"):
        volume[0]
    with pytest.raises(OSError, match="sample 0.*c/0/0/0"):
        list(vf.DataLoader(vf.RandomCrops(vf.Case(volume), (2, 2, 2), 1), device=DEVICE))


def test_what_no_memory_holds_is_a_memory_error():
    Path("huge.zarr").mkdir()
    Path("huge.zarr/.zarray").write_text(
        '{"zarr_format": 2, "shape": [200000, 200000, 200000], "chunks": [64, 64, 64],'
        '"dtype": "|u1", "compressor": null, "fill_value": 0, "order": "C", "filters": null}'
    )
    with pytest.raises(MemoryError):
        vf.Volume("huge.zarr")[...]
    with pytest.raises(MemoryError):
        vf.Volume("huge.zarr")._native.read([0] * 4, [1, 200000, 200000, 200000])


def test_a_panic_is_a_runtime_error():
    np.save("a.npy", ARRAY)
    with pytest.raises(RuntimeError, match="a fault in voxfeed: index out of bounds"):
        vf.Collection("*.npy")._native.case(1)
