"""Datasets that are written in Python."""

import gc
import threading

import numpy as np
import pytest
import voxfeed as vf
from tools import DEVICE, TIMEOUT, contents

RAMP = np.arange(6 * 20 * 30, dtype=np.int16).reshape(6, 20, 30)


def boxes(index, rng):
    volume, origin = vf.Volume(RAMP), rng.integers(0, 4, 3)
    return {
        "image": vf.Crop(volume, origin, (2, 3, 4)),
        "ids": vf.Crop(volume, origin, (2, 3, 4), role="label"),
        "start": origin,
        "index": index,
    }


def loader_of(function, samples=12, **options):
    return vf.DataLoader(vf.FunctionDataset(function, samples), 4, device=DEVICE, **options)


def test_the_loader_reads_what_the_function_describes():
    batches = list(loader_of(boxes, shuffle=True))
    assert sorted(index for batch in batches for index in batch.indices) == list(range(12))
    for batch in batches:
        assert [data["index"] for data in batch.data] == batch.indices
        for sample, data in enumerate(batch.data):
            box = RAMP[tuple(map(slice, data["start"], data["start"] + (2, 3, 4)))]
            assert np.array_equal(batch["image"].numpy()[sample, 0], box)
            assert np.array_equal(batch["ids"].numpy()[sample, 0], box)
        assert batch["ids"].dtype == np.int32


def test_the_generator_follows_the_seed_and_the_epoch():
    loader = loader_of(boxes)
    first = contents(loader)
    assert first == contents(loader_of(boxes))
    assert contents(loader_of(boxes, seed=1)) != first != contents(loader)


def test_a_crop_may_be_turned_or_lie_between_voxels():
    plane = vf.Volume(RAMP[0])
    crops = {
        "image": vf.Crop(plane, (1.5, 2), (3, 3)),
        "turned": vf.Crop(plane, (1, 2), (3, 3), axes=[(0, 1), (2, 0)], role="image"),
    }
    [batch] = loader_of(lambda index, rng: crops, 1)
    assert np.array_equal(batch["image"].numpy()[0, 0], RAMP[0, 1:4, 2:5] + 15)
    assert np.array_equal(batch["turned"].numpy()[0, 0], RAMP[0, 1:7:2, 2:5].T)


class OwnError(Exception):
    pass


def failing(error):
    def function(index, rng):
        if index == 5:
            raise error
        return boxes(index, rng)

    return function


def test_the_functions_own_exception_fails_its_batch_alone():
    batches = iter(loader_of(failing(OwnError("no such patient"))))
    assert next(batches).indices == [0, 1, 2, 3]
    with pytest.raises(OwnError, match="no such patient\nin sample 5") as raised:
        next(batches)
    assert raised.traceback[-1].name == "function"
    assert next(batches).indices == [8, 9, 10, 11]
    skipping = loader_of(failing(OwnError()), skip_failures=1)
    assert [batch.indices for batch in skipping][1] == [4, 6, 7]


def test_stop_iteration_in_the_function_does_not_end_the_epoch():
    with pytest.raises(RuntimeError, match="StopIteration"):
        list(loader_of(failing(StopIteration())))


@pytest.mark.parametrize(
    ("sample", "error", "reason"),
    [
        (lambda: RAMP, TypeError, "dict of crops, not ndarray"),
        (lambda: {"image": RAMP}, TypeError, "needs a voxfeed.Crop"),
        (lambda: {"ink": vf.Crop(vf.Volume(RAMP), (0, 0, 0), (1, 1, 1))}, ValueError, "a role"),
        (lambda: {"image": vf.Crop(vf.Volume(RAMP), (0, 0), (1, 1))}, ValueError, "3 entries"),
        (lambda: {"image": vf.Crop(vf.Volume(RAMP), [1e30] * 3, [1] * 3)}, ValueError, "sample 0"),
        (lambda: {"image": vf.Crop(vf.Volume(RAMP), [np.nan] * 3, [1] * 3)}, ValueError, "sample"),
    ],
)
def test_a_bad_sample_is_named(sample, error, reason):
    with pytest.raises(error, match=reason):
        list(loader_of(lambda index, rng: sample()))


class Trainer:
    def __init__(self):
        self.loader = loader_of(self.describe, 10**9)

    def describe(self, index, rng):
        return boxes(index, rng)


def test_the_functions_thread_lasts_as_long_as_an_iterator_even_in_a_cycle():
    before = set(threading.enumerate())
    batches = iter(Trainer().loader)
    [thread] = set(threading.enumerate()) - before
    gc.collect()
    assert [next(batches).indices[0] for _ in range(20)] == list(range(0, 80, 4))
    del batches
    for _ in range(10 * TIMEOUT):
        gc.collect()
        thread.join(0.1)
        if not thread.is_alive():
            return
    pytest.fail("the thread is still alive")
