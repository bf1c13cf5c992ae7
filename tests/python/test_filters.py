"""Filters, tensors, histograms, thresholds and colours, against SciPy, scikit-image and OpenCV."""

from itertools import combinations_with_replacement, product

import cv2
import numpy as np
import pytest
from inputs import EACH_RANK, EACH_SOURCE, assert_agrees, grey, run, run_channels
from scipy import ndimage
from skimage import color, exposure, feature, filters, transform


def structure_tensor(x, sigma=1.0, rho=1.5):
    gradient = [
        ndimage.gaussian_filter(x, sigma, order, truncate=3) for order in np.eye(x.ndim, dtype=int)
    ]
    pairs = combinations_with_replacement(gradient, 2)
    return np.array([ndimage.gaussian_filter(a * b, rho, truncate=3) for a, b in pairs])


def matrices(upper):
    rank = upper.ndim - 1
    full = np.empty((*upper.shape[1:], rank, rank))
    for entry, (row, column) in zip(upper, zip(*np.triu_indices(rank), strict=True), strict=True):
        full[..., row, column] = full[..., column, row] = entry
    return full


def eigenvalues(upper):
    return np.moveaxis(np.linalg.eigvalsh(matrices(upper))[..., ::-1], -1, 0)


def coherence(x):
    first, second = eigenvalues(structure_tensor(x))[:2]
    return np.divide(first - second, first + second, out=np.zeros(x.shape), where=first > 0)


def harris(x):
    if x.ndim == 2:
        return feature.corner_harris(x, k=0.02)
    tensor = matrices(np.array(feature.structure_tensor(x, order="rc")))
    return np.linalg.det(tensor) - 0.02 * np.trace(tensor, axis1=-2, axis2=-1) ** 3


def halved(x):
    counts = transform.downscale_local_mean(np.ones_like(x), 2)
    return transform.downscale_local_mean(x, 2) / counts


def separable(x):
    along_y = ndimage.correlate1d(x, [1, -2, 0.5, 3], -2, mode="wrap")
    return ndimage.correlate1d(along_y, [2], -1, mode="wrap")


TENSOR = 'op = "structure_tensor", sigma = 1, rho = 1.5, truncate = 3'
FILTERS = [
    ('op = "separable_filter", y = [1, -2, 0.5, 3], x = [2], border = "wrap"', separable),
    ('op = "gaussian_blur", sigma = 1', lambda x: ndimage.gaussian_filter(x, 1)),
    (
        'op = "gaussian_derivative", sigma = 4, order = 1',
        lambda x: ndimage.gaussian_filter(x, 4, 1),
    ),
    (
        'op = "gaussian_derivative", sigma = 1, order = 2',
        lambda x: ndimage.gaussian_filter(x, 1, 2),
    ),
    ('op = "uniform_filter", size = 4', lambda x: ndimage.uniform_filter(x, 4)),
    ('op = "sobel"', ndimage.sobel),
    ('op = "sobel", axis = "all"', lambda x: ndimage.generic_gradient_magnitude(x, ndimage.sobel)),
    ('op = "scharr"', filters.scharr),
    ('op = "scharr", axis = "y"', lambda x: filters.scharr(x, axis=x.ndim - 2)),
    ('op = "laplace"', ndimage.laplace),
    ('op = "laplace", border = "wrap"', lambda x: ndimage.laplace(x, mode="wrap")),
    ('op = "hessian"', lambda x: feature.hessian_matrix(x, use_gaussian_derivatives=True)),
    ('op = "sato", sigmas = [1, 2]', lambda x: filters.sato(x, [1, 2])),
    ('op = "sato", sigmas = [1], black_ridges = false', lambda x: filters.sato(x, [1], False)),
    ('op = "harris", k = 0.02', harris),
    ('op = "downsample"', halved),
    (TENSOR, structure_tensor),
    (TENSOR.replace("rho = 1.5", "rho = 5"), lambda x: structure_tensor(x, rho=5)),
    ([TENSOR, 'op = "eigenvalues"'], lambda x: eigenvalues(structure_tensor(x))),
    ([TENSOR, 'op = "coherence"'], coherence),
]
ON_INTEGERS = [
    ('op = "median_filter", size = 3', lambda x: ndimage.median_filter(x, 3)),
    ('op = "minimum_filter", size = 4', lambda x: ndimage.minimum_filter(x, 4)),
    (
        'op = "maximum_filter", size = 29, border = "constant"',
        lambda x: ndimage.maximum_filter(x, 29, mode="constant"),
    ),
    ('op = "equalize"', exposure.equalize_hist),
    ('op = "threshold", value = 120', lambda x: x > 120),
    ('op = "threshold_otsu"', lambda x: x > filters.threshold_otsu(x)),
    (
        'op = "threshold_adaptive", size = 7, offset = 1.3',
        lambda x: x > filters.threshold_local(x, 7, offset=1.3),
    ),
    (
        'op = "threshold_adaptive", size = 5, method = "mean", offset = -0.3',
        lambda x: x > filters.threshold_local(x, 5, "mean", offset=-0.3),
    ),
]


@EACH_SOURCE
@EACH_RANK
@pytest.mark.parametrize(("recipe", "expected"), FILTERS, ids=[str(it[0]) for it in FILTERS])
def test_filter(recipe, expected, source, rank):
    image = grey(source, rank)
    assert_agrees(run(recipe, image), expected(image.astype(float)))


@EACH_SOURCE
@EACH_RANK
@pytest.mark.parametrize(("recipe", "expected"), ON_INTEGERS, ids=[it[0] for it in ON_INTEGERS])
def test_operation_on_integers(recipe, expected, source, rank):
    image = grey(source, rank)
    assert_agrees(run(recipe, image), expected(image))


@EACH_SOURCE
@EACH_RANK
@pytest.mark.parametrize(
    ("settings", "arguments"),
    [("", {}), (", sigmas = [1.5], gamma = 5", {"sigmas": [1.5], "gamma": 5})],
)
def test_frangi(settings, arguments, source, rank):
    image = grey(source, rank).astype(float)
    expected, actual = filters.frangi(image, **arguments), run(f'op = "frangi"{settings}', image)
    # The formula replaces a negative eigenvalue with 1e-10 and divides the least one by that. If
    # that is near 0, the result is rounding noise, and differs between scikit-image's own types.
    is_noise = np.zeros(image.shape, bool)
    for sigma in arguments.get("sigmas", range(1, 10, 2)):
        hessian = feature.hessian_matrix(image, sigma, "reflect", use_gaussian_derivatives=True)
        values = eigenvalues(np.array(hessian))
        is_noise |= (abs(values).min(0) < 2.5e-5 * np.sqrt(abs(values).max(0))) & (
            values[-1] < -1e-2
        )
    assert is_noise.mean() < 0.02
    assert_agrees(np.where(is_noise, expected, actual), expected)


@EACH_SOURCE
@EACH_RANK
def test_eigenvectors_are_orthonormal_and_rebuild_the_tensor(source, rank):
    image = grey(source, rank)
    tensor = structure_tensor(image.astype(float))
    vectors = run([TENSOR, 'op = "eigenvectors"'], image).reshape(rank, rank, *image.shape)
    products = np.einsum("ia...,ja...->...ij", vectors, vectors)
    np.testing.assert_allclose(products, np.broadcast_to(np.eye(rank), products.shape), atol=1e-5)
    rebuilt = np.einsum("i...,ia...,ib...->...ab", eigenvalues(tensor), vectors, vectors)
    assert_agrees(rebuilt, matrices(tensor))


@pytest.mark.parametrize("dtype", ["u2", "i2", "f4"])
def test_histograms_of_wide_types(dtype):
    rng = np.random.default_rng(4)
    modes = np.where(rng.random((40, 50, 60)) < 0.3, 9000, 21000) - 15000 * (dtype == "i2")
    image = rng.normal(modes, 2000).astype(dtype)
    assert_agrees(run('op = "threshold_otsu"', image), image > filters.threshold_otsu(image))
    assert_agrees(run('op = "equalize"', image), exposure.equalize_hist(image))


@EACH_SOURCE
@pytest.mark.parametrize(("limit", "tiles"), [(40, (8, 8)), (2.5, (3, 5)), (0, (4, 4))])
def test_clahe(source, limit, tiles):
    image = grey(source, 2).astype(np.uint8)
    recipe = f'op = "clahe", clip_limit = {limit}, tiles = {list(tiles)}'
    assert_agrees(run(recipe, image), cv2.createCLAHE(limit, tiles[::-1]).apply(image))


@EACH_SOURCE
def test_clahe_in_3d_blends_the_curves_of_eight_tiles(source):
    image = grey(source, 3)[:8, :16, :32].astype(np.uint8)
    curves = np.empty((2, 2, 2, 256))
    for tile in product(range(2), repeat=3):
        voxels = image.reshape(2, 4, 2, 8, 2, 16)[tile[0], :, tile[1], :, tile[2]]
        curves[tile] = np.round(np.bincount(voxels.ravel(), minlength=256).cumsum() * 255 / 512)
    places = [
        at / length - 0.5 for at, length in zip(np.indices(image.shape), (4, 8, 16), strict=True)
    ]
    expected = ndimage.map_coordinates(curves, [*places, image], order=1, mode="nearest")
    actual = run('op = "clahe", clip_limit = 0, tiles = 2', image)
    assert_agrees(actual, expected.round().astype(int))


@EACH_SOURCE
@EACH_RANK
def test_colours(source, rank):
    image = grey(source, rank).astype(np.float32) / 255
    rgba = np.array([image, image[::-1], image[..., ::-1], 1 - image])
    rgb, hsv = rgba[:3], color.rgb2hsv(rgba[:3], channel_axis=0)
    assert_agrees(run_channels('op = "rgb_to_grey"', rgba)[0], color.rgb2gray(rgb, channel_axis=0))
    assert_agrees(run_channels('op = "rgb_to_hsv"', rgba), [*hsv, rgba[3]])
    assert_agrees(run_channels('op = "hsv_to_rgb"', rgb), color.hsv2rgb(rgb, channel_axis=0))
    assert_agrees(run('op = "grey_to_rgb"', image), color.gray2rgb(image, channel_axis=0))
    assert_agrees(
        run('op = "grey_to_rgb", alpha = 1', image), color.gray2rgba(image, channel_axis=0)
    )


@EACH_RANK
@pytest.mark.parametrize(
    "recipe",
    [
        ['op = "structure_tensor", sigma = 1, rho = 1.5', 'op = "coherence"'],
        ['op = "structure_tensor", sigma = 4, rho = 1', 'op = "coherence"'],
        'op = "frangi", sigmas = [1, 3]',
        'op = "threshold_adaptive", size = 11',
        'op = "threshold_adaptive", size = 11, method = "mean"',
    ],
)
def test_no_structure_is_found_in_the_rounding_of_level_regions(recipe, rank):
    levels = np.arange(3, 256, 12, dtype=np.uint8)
    terraces = np.broadcast_to(levels.repeat(80), (*[5] * (rank - 1), 80 * len(levels)))
    found = run(recipe, terraces)
    assert found.any() and not found[..., 40::80].any()
