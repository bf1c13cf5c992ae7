"""Epochs, resuming, and what a batch holds."""

import json

import numpy as np
import pytest
import voxfeed as vf
from tools import DEVICE, contents, loader_of, write_collection
from voxfeed import steps


def test_a_batch_holds_the_voxels_at_its_places(scans):
    scan, ink = np.load(scans / "scan.npy"), np.load(scans / "ink.npy")
    # All batches are kept, so none may reuse another's memory.
    batches = list(loader_of(scans, 61, batch_size=3))
    assert [index for batch in batches for index in batch.indices] == list(range(61))
    for batch in batches:
        assert (batch["image"].dtype, batch["label"].dtype) == (np.float32, np.int32)
        assert batch["image"].device.startswith(DEVICE)
        for sample, (_, (z, y, x)) in enumerate(batch.data):
            box = np.s_[z : z + 8, y : y + 9, x : x + 10]
            assert np.array_equal(batch["image"].numpy()[sample, 0], scan[box])
            assert np.array_equal(batch["label"].numpy()[sample, 0], ink[box])


@pytest.mark.parametrize(
    ("tail", "sizes", "padding"), [(None, [4, 4, 2], 0), ("drop", [4, 4], 0), ("pad", [4] * 3, 2)]
)
def test_the_length_counts_the_batches(scans, tail, sizes, padding):
    loader = loader_of(scans, batch_size=4, tail=tail)
    batches = list(loader)
    assert [batch["image"].shape[0] for batch in batches] == sizes
    assert (len(loader), batches[-1].padding) == (len(sizes), padding)


def test_each_loop_is_the_next_epoch(scans):
    loader = loader_of(scans)
    first, second = contents(loader), contents(loader)
    assert first != second
    assert first == contents(loader_of(scans, workers=1, prefetch=1))
    assert "20 samples" in loader.report()


@pytest.mark.parametrize("taken", range(6))
def test_a_state_resumes_with_the_rest_of_its_epoch(scans, taken):
    whole = loader_of(scans)
    first, second = contents(whole), contents(whole)
    stopped = loader_of(scans)
    batches = iter(stopped)
    for _ in range(taken):
        next(batches)
    state = json.loads(json.dumps(stopped.state_dict()))

    # A loader that has been used takes a state too.
    for resumed in [loader_of(scans), whole]:
        resumed.load_state_dict(state)
        assert resumed.state_dict() == state
        assert len(resumed) == 5
        assert contents(resumed) == first[taken:]
        assert contents(resumed) == second


def test_a_state_from_between_loops_resumes_with_the_next_epoch(scans):
    loader, resumed = loader_of(scans), loader_of(scans)
    for _ in range(2):
        resumed.load_state_dict(loader.state_dict())
        resumed.load_state_dict({})
        assert contents(resumed) == contents(loader) != []


def test_an_epoch_can_be_set_and_keeps_a_state_within_it(scans):
    loader = loader_of(scans)
    states = [loader.state_dict() for _ in loader]
    loader.set_epoch(0)
    first, second = contents(loader), contents(loader)
    assert first == contents(loader_of(scans))
    for taken, epoch, rest in [(2, 0, first[2:]), (5, 0, []), (2, 1, second), (5, 1, second)]:
        loader.load_state_dict(states[taken - 1])
        loader.set_epoch(epoch)
        assert contents(loader) == rest


def test_a_foreign_state_is_refused_and_changes_nothing(scans):
    loader = loader_of(scans)
    state = loader.state_dict()
    for foreign, reason in [
        (loader_of(scans, seed=8).state_dict(), "seed 8, not 7"),
        (state | {"version": 2}, "version"),
        ({"weights": [1]}, "no state of a loader"),
    ]:
        with pytest.raises(ValueError, match=reason):
            loader.load_state_dict(foreign)
    assert contents(loader) == contents(loader_of(scans))


def test_a_grid_covers_its_cases():
    write_collection(2)
    cases = vf.Collection("images/*.nii", "labels/*.nii")
    assert (cases.names, cases.column("folder")) == (["0", "1"], ["images"] * 2)
    assert (cases[-1].voxel_size, cases[-1].unit) == (pytest.approx((1.6, 1, 1)), "mm")
    assert [case.shape for case in cases[::-1]] == [(21, 32, 30), (20, 32, 30)]
    seen = [np.full(case.shape, np.nan) for case in cases]
    for batch in vf.DataLoader(vf.Grid(cases, (16, 16, 16), (2, 2, 2)), 4, device=DEVICE):
        for tile, (case, (z, y, x)) in zip(batch["image"].numpy(), batch.data):
            seen[case][z : z + 16, y : y + 16, x : x + 16] = tile[0]
    for case, voxels in zip(cases, seen):
        assert np.array_equal(voxels, case.volumes()[0][...])


def test_a_case_stacks_normalises_and_keeps_to_its_region():
    ramp = np.arange(48, dtype=np.int16).reshape(6, 8)
    case = vf.Case([ramp, -ramp], mask=ramp > 20).with_array("ids", ramp, "label")
    case = case.normalized(vf.Intensities.fixed([1, 2], 4, high=20)).region((1, 2), (3, 4))
    [batch] = vf.DataLoader(vf.RandomCrops(case, (3, 4), 1), device=DEVICE)
    box = ramp[1:4, 2:6]
    assert np.array_equal(batch["image"].numpy()[0], [(box.clip(max=20) - 1) / 4, (-box - 2) / 4])
    assert np.array_equal(batch["ids"].numpy()[0, 0], box)
    assert np.array_equal(batch["mask"].numpy()[0, 0], box > 20)


def test_a_share_of_crops_lies_on_a_class():
    ids = np.zeros((60, 60), np.uint8)
    ids[5, 5], ids[50, 50] = 1, 2
    crops = vf.RandomCrops(vf.Case(ids, ids), (4, 4), 16, classes={2: 1.0})
    [batch] = vf.DataLoader(crops, 16, device=DEVICE)
    assert batch["label"].numpy().max((1, 2, 3)).tolist() == [2] * 16


def test_no_two_arrays_of_a_batch_share_their_memory(scans):
    idle = [steps.GaussianBlur(1, p=0, into="blurred"), steps.DeepSupervision([[1], [0.5]])]
    batch = next(iter(loader_of(scans, pipeline=vf.Pipeline(idle))))
    assert np.array_equal(batch["blurred"].numpy(), batch["image"].numpy())
    if DEVICE == "cpu":
        addresses = [np.from_dlpack(array).ctypes.data for array in batch.values()]
        assert len(set(addresses)) == len(batch) > 3


def test_numpy_shares_an_array_on_the_cpu_unless_it_asks_for_a_copy(scans):
    image = next(iter(loader_of(scans, device="cpu")))["image"]
    shared, copied = np.from_dlpack(image), np.from_dlpack(image, copy=True)
    assert np.array_equal(shared, copied)
    shared += 1
    assert np.array_equal(np.asarray(image), copied + 1)
    # A capsule that no one takes is freed.
    image.__dlpack__(), image.__dlpack__(max_version=(1, 0))
    with pytest.raises(BufferError, match="is on cpu"):
        image.__dlpack__(dl_device=(2, 0))
