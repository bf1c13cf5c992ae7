"""A Python function over a whole volume."""

from pathlib import Path

import numpy as np
import pytest
import voxfeed as vf
from tools import DEVICE
from voxfeed import steps


def predict(model, scans, output="out.zarr", **options):
    case = vf.Case(scans / "scan.zarr")
    return vf.predict(model, case, Path(output), (32, 32, 48), device=DEVICE, **options)


def two_classes(batch):
    """Neither `float32` nor in C order."""
    image = batch["image"].numpy().astype(np.float64)
    return np.asfortranarray(np.concatenate([np.full_like(image, 100.5), image], 1))


def test_the_blended_outputs_are_written(scans):
    pipeline = vf.Pipeline([steps.BrightnessAdd(1)])
    assert predict(two_classes, scans, mirrors="x", pipeline=pipeline)
    logits, scan = vf.Volume("out.zarr")[...], np.load(scans / "scan.npy")
    np.testing.assert_allclose(logits[1], scan + 1.0, rtol=1e-5)
    np.testing.assert_allclose(logits[0], 100.5, rtol=1e-5)


def test_ranks_share_the_work(scans):
    settings = {"values": "argmax", "model_id": "threshold", "world": 2}
    assert [predict(two_classes, scans, rank=rank, **settings) for rank in (1, 0)] == [False, True]
    assert np.array_equal(vf.Volume("out.zarr"), np.load(scans / "scan.npy") > 100)


@pytest.mark.parametrize(
    ("model", "error", "reason"),
    [
        (lambda batch: 1 / 0, ZeroDivisionError, "division"),
        (lambda batch: None, TypeError, "not NoneType"),
        (lambda batch: batch["ct"], KeyError, "only .*image"),
        (lambda batch: np.zeros((4, 1, 5, 5, 5)), ValueError, "the model gave"),
        (lambda batch: np.zeros(4), ValueError, "neither NCYX nor NCZYX"),
    ],
)
def test_a_failed_model_leaves_no_output(scans, model, error, reason):
    with pytest.raises(error, match=reason):
        predict(model, scans, "out.npy")
    assert not list(Path().glob("*out*"))
