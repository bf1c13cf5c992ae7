"""Edges, peaks, regions and contours, against OpenCV, scikit-image and SciPy."""

import cv2
import numpy as np
import pytest
from inputs import EACH_RANK, EACH_SOURCE, assert_agrees, grey, mask, run
from scipy import ndimage
from skimage import feature, measure


@EACH_SOURCE
@pytest.mark.parametrize("is_euclidean", [False, True])
def test_canny(source, is_euclidean):
    image = cv2.GaussianBlur(grey(source, 2).astype(np.uint8), (0, 0), 1)
    recipe = f'op = "canny", low = 40, high = 150, euclidean = {str(is_euclidean).lower()}'
    expected = cv2.Canny(image, 40, 150, L2gradient=is_euclidean) > 0
    assert expected.any()
    assert_agrees(run(recipe, image), expected)


@EACH_SOURCE
@pytest.mark.parametrize("axis", range(3))
def test_canny_of_an_extruded_image_is_that_of_the_image(source, axis):
    image = cv2.GaussianBlur(grey(source, 2).astype(np.uint8), (0, 0), 1)
    # Smoothing along a third axis makes the gradient four times as long.
    actual = run('op = "canny", low = 160, high = 600', np.stack([image] * 3, axis))
    assert_agrees(actual, np.stack([cv2.Canny(image, 40, 150) > 0] * 3, axis))


def test_hysteresis_follows_a_long_faint_edge():
    image = np.zeros((9, 20_000), np.uint8)
    image[5:] = np.maximum(20, 120 - np.arange(20_000))
    expected = cv2.Canny(image, 50, 300) > 0
    assert expected[:, -1].any()
    assert_agrees(run('op = "canny", low = 50, high = 300', image), expected)


@EACH_SOURCE
@EACH_RANK
@pytest.mark.parametrize(
    ("settings", "arguments"),
    [
        ("", {}),
        (", min_distance = 3, top = 20", {"min_distance": 3, "num_peaks": 20}),
        (
            ", min_distance = 2, threshold_rel = 0.6, exclude_border = false",
            {"min_distance": 2, "threshold_rel": 0.6, "exclude_border": False},
        ),
    ],
)
def test_peaks(settings, arguments, source, rank):
    image = grey(source, rank).astype(np.float32)
    expected = feature.peak_local_max(image, **arguments)
    rows = run(f'op = "peaks"{settings}', image)
    assert_agrees(rows[:, 2:-1], expected)
    np.testing.assert_array_equal(rows[:, -1], image[tuple(expected.T)])


@EACH_SOURCE
@EACH_RANK
def test_components_with_boxes_and_colours(source, rank):
    image = mask(source, rank)
    labels, count = ndimage.label(image)
    assert_agrees(run('op = "connected_components"', image), labels)
    regions = measure.regionprops(labels)
    expected = [[0, 0, it.label, it.area, *it.bbox, *it.centroid] for it in regions]
    np.testing.assert_allclose(run('op = "region_properties"', image), expected, rtol=1e-12)

    colours = run(['op = "connected_components"', 'op = "colorize"'], image).reshape(3, -1)
    assert_agrees(colours.max(0) == 1, image.ravel())
    assert len(np.unique(colours.T, axis=0)) == count + 1
    assert len(np.unique(np.vstack([colours, labels.ravel()]).T, axis=0)) == count + 1


@EACH_SOURCE
@pytest.mark.parametrize("is_inverted", [False, True])
def test_contours(source, is_inverted):
    image = mask(source, 2) ^ is_inverted
    found, hierarchy = cv2.findContours(image.astype("u1"), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
    labels = ndimage.label(image, np.ones((3, 3)))[0]

    def order(pair):
        contour, is_hole = pair
        return -cv2.contourArea(contour), *contour[0, 0, ::-1], is_hole

    expected = sorted(zip(found, hierarchy[0, :, 3] >= 0, strict=True), key=order)
    rows = run('op = "contours"', image)
    points = run('op = "contours", on = "image"', image, "--result", "image.points")
    assert_agrees(points, np.concatenate([contour[:, 0, ::-1] for contour, _ in expected]))
    for row, (contour, is_hole) in zip(rows, expected, strict=True):
        (x, y), area = contour[0, 0], cv2.contourArea(contour)
        assert list(row[3:7]) == [len(contour), labels[y, x], is_hole, area]
        assert row[7] == pytest.approx(cv2.arcLength(contour, True), rel=1e-6)

    picture = np.zeros(image.shape, np.int32)
    for number, (contour, _) in enumerate(expected[:5]):
        cv2.drawContours(picture, [contour], 0, number + 1)
    assert_agrees(run('op = "draw_contours", top = 5', image), picture)
