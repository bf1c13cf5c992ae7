"""A volume slices like a NumPy array, and a NumPy array can be a volume."""

import pickle

import numpy as np
import pytest
import voxfeed as vf
from tools import write_nifti
from voxfeed import _slicing


def random_part(rng, length):
    def bound():
        return int(rng.integers(-length - 3, length + 3)) if rng.random() < 0.7 else None

    return [
        lambda: int(rng.integers(-length, length)),
        lambda: slice(bound(), bound()),
        lambda: slice(bound(), bound(), int(rng.choice([-40, -3, -1, 2, 7, 100]))),
        lambda: slice(None),
        lambda: rng.integers(-length, length, 3).tolist(),
    ][rng.integers(5)]()


def assert_alike(volume, array, key):
    found, expected = volume[key], array[key]
    assert (type(found), found.shape, found.dtype) == (type(expected), expected.shape, array.dtype)
    assert np.array_equal(found, expected), key
    assert min(found.strides, default=0) >= 0


@pytest.mark.parametrize("piece_voxels", [_slicing.PIECE_VOXELS, 20_000])
def test_random_keys_give_what_numpy_gives(scans, monkeypatch, piece_voxels):
    monkeypatch.setattr(_slicing, "PIECE_VOXELS", piece_voxels)
    volume, array = vf.Volume(scans / "scan.zarr"), np.load(scans / "scan.npy")
    assert (volume.shape, volume.ndim, volume.size) == (array.shape, 3, array.size)
    rng = np.random.default_rng(3)
    for _ in range(300):
        key = [random_part(rng, length) for length in array.shape]
        start, end = sorted(rng.integers(0, 4, 2))
        key = key[:start] + [...] + key[end:] if rng.random() < 0.3 else key[:end]
        if rng.random() < 0.3:
            key.insert(rng.integers(len(key) + 1), None)
        assert_alike(volume, array, tuple(key))
    for key in [
        array > 254,
        (array[:, :, 0] > 250, 3),
        np.s_[:, array[0, :, 0] > 9],
        [],
        (1, 2, 3),
    ]:
        assert_alike(volume, array, key)


def test_a_slice_with_steps_reads_little(scans, monkeypatch):
    monkeypatch.setattr(_slicing, "PIECE_VOXELS", 20_000)
    volume, boxes = vf.Volume(scans / "scan.zarr"), []
    read_box = volume._read_box
    volume._read_box = lambda origin, shape: boxes.append(shape) or read_box(origin, shape)
    assert volume[::69].shape == (2, 81, 93)
    assert np.prod(boxes, axis=1).sum() == 2 * 81 * 93


@pytest.mark.parametrize(
    "key", [70, -71, (0, 0, 0, 0), 1.5, "a", (..., ...), [0, 99], np.ones(3, bool)], ids=repr
)
def test_a_bad_key_is_an_index_error(scans, key):
    with pytest.raises(IndexError):
        vf.Volume(scans / "scan.zarr")[key]


@pytest.mark.parametrize("dtype", ["?", "u1", ">u2", "i4", "u8", "f2", ">f4", "f8"])
@pytest.mark.parametrize("shape", [(5, 7), (3, 5, 7), (2, 3, 5, 7)])
def test_an_array_is_copied_into_a_volume(dtype, shape):
    array = np.random.default_rng(4).integers(0, 3, shape[::-1]).astype(dtype).T[..., ::-1]
    volume, before = vf.Volume(array), array.copy()
    array[...] = 0
    assert (volume.shape, volume.axes) == (shape, "czyx"[-len(shape) :])
    assert volume.dtype == array.dtype.newbyteorder("=")
    assert np.array_equal(volume, before)


def test_any_axis_of_an_array_may_hold_channels():
    photo = np.arange(60).reshape(4, 5, 3)
    volume = vf.Volume(photo, channels_at=-1)
    assert volume.axes == "cyx"
    assert np.array_equal(volume[1:], photo.transpose(2, 0, 1)[1:])


def test_a_slice_has_the_files_scale():
    stored = np.arange(120).reshape(2, 3, 4, 5)
    write_nifti("ct.nii", stored, scale=0.5, offset=-7)
    assert_alike(vf.Volume("ct.nii"), (stored / 2 - 7).astype(np.float32), np.s_[1, ::2, 1:])
    assert_alike(vf.Volume("ct.nii", stored=True), stored.astype(np.int16), np.s_[1, ::2, 1:])
    assert_alike(vf.Volume("ct.nii", channels=[1], stored=True), stored[1:].astype("i2"), ...)
    declared = vf.Volume("ct.nii", nodata=3)
    assert np.isnan(declared.nodata) and np.isnan(declared[...]).sum() == 1


def test_an_opened_volume_is_pickled_with_its_options(scans, monkeypatch):
    monkeypatch.chdir(scans)
    volume = vf.Volume("scan.zarr", level=1, nodata=3)
    monkeypatch.chdir("/")
    copy = pickle.loads(pickle.dumps(volume))
    assert (copy.shape, copy.nodata) == ((35, 41, 47), 3)
    assert np.array_equal(copy, volume)
