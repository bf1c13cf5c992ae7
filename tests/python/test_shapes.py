"""Morphology, distances and skeletons, against SciPy, scikit-image and OpenCV."""

import itertools

import cv2
import numpy as np
import pytest
from inputs import EACH_RANK, EACH_SOURCE, assert_agrees, grey, mask, run
from scipy import ndimage
from skimage import measure, morphology

GREY = {
    "erode": ndimage.grey_erosion,
    "dilate": ndimage.grey_dilation,
    "open": ndimage.grey_opening,
    "close": ndimage.grey_closing,
    "morphological_gradient": ndimage.morphological_gradient,
}
BINARY = {
    "erode": ndimage.binary_erosion,
    "dilate": ndimage.binary_dilation,
    "open": ndimage.binary_opening,
    "close": ndimage.binary_closing,
    "morphological_gradient": lambda *a: ndimage.binary_dilation(*a) ^ ndimage.binary_erosion(*a),
}
THINNINGS = {
    "zhang_suen": cv2.ximgproc.THINNING_ZHANGSUEN,
    "guo_hall": cv2.ximgproc.THINNING_GUOHALL,
}


def footprint(name, radius, rank):
    if name == "ball":
        return [morphology.disk, morphology.ball][rank - 2](radius)
    off_centre = (np.indices((2 * radius + 1,) * rank) != radius).sum(0)
    return off_centre <= (1 if name == "cross" else rank)


@EACH_SOURCE
@EACH_RANK
@pytest.mark.parametrize("operation", GREY)
def test_morphology(operation, source, rank):
    # Between them, the operations meet every footprint on every input.
    shapes = [("box", 1), ("ball", 2), ("cross", 3), ("cross", 1), ("ball", 3)]
    number = list(GREY).index(operation)
    for is_binary, (name, radius) in enumerate([shapes[number], shapes[number - 1]]):
        recipe = f'op = "{operation}", footprint = "{name}", radius = {radius}'
        shape = footprint(name, radius, rank)
        if is_binary:
            image = mask(source, rank)
            assert_agrees(run(f"{recipe}, binary = true", image), BINARY[operation](image, shape))
        else:
            image = grey(source, rank)
            assert_agrees(run(recipe, image), GREY[operation](image, footprint=shape))


@EACH_SOURCE
@EACH_RANK
def test_fill_holes(source, rank):
    image = ndimage.binary_dilation(mask(source, rank)) ^ ndimage.binary_erosion(mask(source, rank))
    expected = ndimage.binary_fill_holes(image)
    assert_agrees(run('op = "fill_holes"', image), expected)
    recipe = f'op = "fill_holes", connectivity = {3**rank - 1}'
    assert_agrees(run(recipe, image), ndimage.binary_fill_holes(image, np.ones((3,) * rank)))


@EACH_SOURCE
@EACH_RANK
def test_distances(source, rank):
    image, spacing = ~mask(source, rank), [2.5, 1, 0.3][-rank:]
    edt, step = ndimage.distance_transform_edt, 'op = "distance_transform"'
    squares = run(step, image).astype(float) ** 2
    assert_agrees(squares.round(), (edt(image) ** 2).round().astype(int))
    assert_agrees(run(f"{step}, spacing = {spacing}", image), edt(image, spacing))
    assert_agrees(run(f"{step}, signed = true", image), edt(~image) - edt(image))
    manhattan = ndimage.distance_transform_cdt(image, "taxicab")
    assert_agrees(run(f'{step}, metric = "manhattan"', image), manhattan)


def test_long_distances_from_a_few_points():
    image, spacing = np.random.default_rng(5).random((5000, 300)) > 2e-5, [0.7, 1.1]
    manhattan = run('op = "distance_transform", metric = "manhattan"', image)
    assert_agrees(manhattan, ndimage.distance_transform_cdt(image, "taxicab"))
    actual = run(f'op = "distance_transform", spacing = {spacing}', image)
    np.testing.assert_allclose(actual, ndimage.distance_transform_edt(image, spacing), rtol=1e-5)


@EACH_SOURCE
@pytest.mark.parametrize("methods", [["zhang_suen"], ["guo_hall"], ["zhang_suen", "guo_hall"]])
def test_thinning_in_2d(source, methods):
    image = mask(source, 2)
    expected = np.pad(255 * image.astype(np.uint8), 1)
    for method in methods:
        expected = cv2.ximgproc.thinning(expected, thinningType=THINNINGS[method])
    assert_agrees(run(f'op = "thin", methods = {methods}', image), expected[1:-1, 1:-1] > 0)


def topology(image):
    """Components, cavities and Euler's number, which in 3D fix the tunnels."""
    components = ndimage.label(image, np.ones((3,) * image.ndim))[1]
    cavities = ndimage.label(~np.pad(image, 1))[1] - 1
    return components, cavities, measure.euler_number(image, connectivity=image.ndim)


@EACH_SOURCE
@EACH_RANK
def test_topological_thinning_and_pruning_keep_components_cavities_and_tunnels(source, rank):
    image, step = mask(source, rank), 'op = "thin", methods = ["topological"]'
    skeleton = run(step, image) > 0
    assert topology(skeleton) == topology(image) and not (skeleton & ~image).any()
    assert skeleton.sum() < 1.5 * morphology.skeletonize(image, method="lee").sum()
    pruned = run('op = "prune_spurs", length = 4', skeleton) > 0
    assert topology(pruned) == topology(image) and pruned.sum() < skeleton.sum()


@pytest.mark.parametrize("axes", list(itertools.permutations(range(3))))
def test_a_flattened_tube_thins_to_one_line_however_it_lies(axes):
    _, y, x = np.mgrid[:70, -5:6, -7:8]
    tube = np.pad((y / 3) ** 2 + (x / 5) ** 2 <= 1, 2).transpose(axes).copy()
    skeleton = run('op = "thin", methods = ["topological"]', tube) > 0
    neighbours = ndimage.convolve(skeleton.astype(int), np.ones((3, 3, 3), int)) - 1
    assert (neighbours[skeleton] == 1).sum() == 2 and 55 < skeleton.sum() < 80


@EACH_SOURCE
@EACH_RANK
def test_polylines_step_through_every_voxel_of_a_skeleton(source, rank):
    skeleton = morphology.skeletonize(mask(source, rank))
    rows = run('op = "polylines"', skeleton).astype(int)
    points = run('op = "polylines", on = "image"', skeleton, "--result", "image.points").astype(int)
    assert_agrees(np.unique(points, axis=0), np.argwhere(skeleton))
    assert_agrees(rows[:, 2], np.cumsum(rows[:, 3]) - rows[:, 3])
    lines = np.split(points, rows[1:, 2])
    assert all((np.abs(np.diff(line, axis=0)).max(1) == 1).all() for line in lines)
    # A voxel within a line is on no other, and the lines join into the same components.
    inner = np.concatenate([line[1:-1] for line in lines])
    assert len(np.unique(inner, axis=0)) == len(inner)
    groups = []
    for line in lines:
        ends = {tuple(line[0]), tuple(line[-1])}
        groups = [g for g in groups if not g & ends] + [
            ends.union(*(g for g in groups if g & ends))
        ]
    assert len(groups) == topology(skeleton)[0]
