"""`resize` against Pillow, and the targets of instance ids against scikit-image."""

import nibabel
import numpy as np
import pytest
from PIL import Image
from skimage.segmentation import find_boundaries
from support import apply, feed, noise, recipe, voxfeed

SHAPES = [
    ((37, 53), (11, 20)),
    ((37, 53), (101, 64)),
    ((37, 53), (5, 211)),
    ((600, 1001), (7, 3)),
    ((30, 42), (25, 35)),
    ((64, 48), (32, 12)),
    ((1, 2), (3, 7)),
    ((9, 5), (1, 1)),
]


def pillow(plane, shape, resample):
    return np.asarray(Image.fromarray(plane).resize(shape[::-1], resample))


def resized(array, shape, *flags):
    np.save("in.npy", array)
    return apply("in.npy", f"{{ op = 'resize', shape = {list(shape)} }}", flags=flags)


@pytest.mark.parametrize(("before", "after"), SHAPES)
def test_an_image_is_pillows_bilinear(before, after):
    image = noise(before, "f4")
    expected = pillow(image, after, Image.Resampling.BILINEAR)
    np.testing.assert_allclose(resized(image, after), expected, atol=5e-6)


@pytest.mark.parametrize(("before", "after"), SHAPES)
def test_a_label_is_pillows_nearest(before, after):
    ids = noise(before, "u8")
    places = np.arange(ids.size, dtype="i4").reshape(before)
    expected = ids.ravel()[pillow(places, after, Image.Resampling.NEAREST)]
    np.testing.assert_array_equal(resized(ids, after, "--labels"), expected, strict=True)


@pytest.mark.parametrize("after", [(4, 9, 30), (23, 5, 7)])
def test_a_volume_is_pillows_along_each_axis(after):
    volume = noise((13, 17, 19), "f4")
    slices = np.stack([pillow(it, after[1:], Image.Resampling.BILINEAR) for it in volume])
    rows = slices.reshape(13, -1)
    expected = pillow(rows, (after[0], rows.shape[1]), Image.Resampling.BILINEAR).reshape(after)
    np.testing.assert_allclose(resized(volume, after), expected, atol=5e-6)


@pytest.mark.parametrize("op", ["resize", "random_resized_crop"])
def test_the_output_lies_where_its_voxels_came_from(op):
    place = np.array([[0, -2, 0, 10], [1.5, 0, 0, -4], [0, 0, 3, 7], [0, 0, 0, 1]])

    def ramp(image):
        indices = np.moveaxis(np.indices(image.shape), 0, -1)
        return nibabel.affines.apply_affine(image.affine, indices) @ [1, 0.7, 0.3]

    values = ramp(nibabel.Nifti1Image(np.zeros((9, 8, 7)), place)).astype("f4")
    nibabel.save(nibabel.Nifti1Image(values, place), "in.nii")
    voxfeed("apply", recipe(f"{{ op = '{op}', shape = [20, 17, 19] }}"), "in.nii", "-o", "out.nii")
    result, inner = nibabel.load("out.nii"), (slice(5, -5),) * 3
    assert result.shape == (19, 17, 20)
    np.testing.assert_allclose(result.get_fdata()[inner], ramp(result)[inner], atol=1e-4)


@pytest.mark.parametrize("shape", [(19, 23), (5, 7, 9)])
def test_boundaries_are_scikit_images(shape):
    ids = (noise(shape, "f4") > 1).astype("u2") * 300
    np.save("ids.npy", ids)
    actual = apply("ids.npy", "{ op = 'boundaries' }", flags=["--labels"])
    np.testing.assert_array_equal(actual, find_boundaries(ids))


def test_feed_normalises_each_channel_and_adds_affinities():
    image, ids = noise((2, 4, 5, 6), "f4"), noise((4, 5, 6), "u1") % 3
    np.save("in.npy", image)
    np.save("ids.npy", ids)
    steps = recipe(
        "{ op = 'clamp', min = [-1, -0.5] }",
        "{ op = 'normalize', mean = [1, 2], std = [4, 8] }",
        "{ op = 'affinities', offsets = [[0, 0, 2]] }",
    )
    batch = feed("in.npy", ids.shape, "--label", "ids.npy", "--recipe", steps)
    expected = [(image[0].clip(-1) - 1) / 4, (image[1].clip(-0.5) - 2) / 8]
    np.testing.assert_allclose(batch["image"][0], expected, atol=1e-6)
    joined = (ids[..., :-2] == ids[..., 2:]) & (ids[..., 2:] != 0)
    margin = [(0, 0), (0, 0), (0, 2)]
    np.testing.assert_array_equal(batch["label.affinities"][0, 0], np.pad(joined, margin))
    valid = np.pad(np.ones_like(joined), margin)
    np.testing.assert_array_equal(batch["label.affinities.valid"][0, 0], valid)
