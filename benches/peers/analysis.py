"""The peers of benches/analysis. Each runs on one thread, and on its own best type of input.

SciPy and CuPy take a whole batch at once where an operation allows that.
"""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from contest import Array, Contender, serve

Operations = dict[str, Callable[[Any], Any]]
MODULES = {"SciPy": "scipy", "scikit-image": "skimage", "OpenCV": "cv2", "CuPy": "cupy"}
# These are timed only: their definitions differ from voxfeed's.
UNLIKE = {("scikit-image", "Canny"), ("scikit-image", "topological thinning")} | {
    ("OpenCV", task) for task in ("Harris", "equalisation")
}
ON_BYTES = {"equalisation", "Otsu", "CLAHE, 2D"}


def with_ndimage(xp: Any, ndimage: Any, rank: int) -> Operations:
    """For a batch `[N, ...]` of one channel."""

    def spatial(value: float, otherwise: float = 0) -> list[Any]:
        return [otherwise] + [value] * rank

    def tensor(x: Any) -> Any:
        blur = partial(ndimage.gaussian_filter, truncate=3)
        gradient = [
            blur(x, spatial(1), order=[0, *row]) for row in np.eye(rank, dtype=int).tolist()
        ]
        pairs = combinations_with_replacement(gradient, 2)
        return xp.stack([blur(a * b, spatial(1.5)) for a, b in pairs], 1)

    def sobel(x: Any) -> Any:
        for axis in range(1, rank + 1):
            x = ndimage.correlate1d(x, edge if axis == rank else smooth, axis)
        return x

    def laplace(x: Any) -> Any:
        return ndimage.correlate(x, laplacian)

    squares = ((np.indices((5,) * rank) - 2) ** 2).sum(0)[None]
    middle = (slice(None), *[slice(1, -1)] * rank)
    ball, cross = xp.asarray(squares <= 4), xp.asarray(squares[middle] <= 1)
    laplacian = xp.asarray((squares[middle] == 1) - 2.0 * rank * (squares[middle] == 0), "f4")
    edge, smooth = (xp.asarray(taps, "f4") for taps in ([-1, 0, 1], [1, 2, 1]))
    operations: Operations = {
        "structure tensor": tensor,
        "Gaussian": lambda x: ndimage.gaussian_filter(x, spatial(1)),
        "Gaussian derivative": lambda x: ndimage.gaussian_filter(x, spatial(1), spatial(1)),
        "uniform": lambda x: ndimage.uniform_filter(x, spatial(5, 1)),
        "median": lambda x: ndimage.median_filter(x, spatial(3, 1)),
        "maximum": lambda x: ndimage.maximum_filter(x, spatial(5, 1)),
        "Sobel": sobel,
        "Laplacian": laplace,
        "erosion by a ball": lambda x: ndimage.grey_erosion(x, footprint=ball),
        "binary erosion": lambda x: ndimage.binary_erosion(x, cross),
        "binary closing": lambda x: ndimage.binary_closing(x, cross),
        "filling holes": lambda x: [ndimage.binary_fill_holes(one) for one in x],
        "Euclidean distance": lambda x: [ndimage.distance_transform_edt(one) for one in x],
    }
    if xp is np:
        cdt = partial(ndimage.distance_transform_cdt, metric="taxicab")
        operations["Manhattan distance"] = lambda x: [cdt(one) for one in x]
    return operations


def with_skimage(rank: int) -> Operations:
    from skimage import color, exposure, feature, filters, measure, transform
    from skimage.morphology import skeletonize

    def regions(x: Array) -> Any:
        labels = measure.label(x, connectivity=1)
        return measure.regionprops_table(labels, properties=["area", "bbox", "centroid"])["area"]

    operations: Operations = {
        "eigenvalues": lambda x: feature.structure_tensor_eigenvalues(x),
        "Scharr": filters.scharr,
        "Hessian": lambda x: feature.hessian_matrix(x, 1.5, use_gaussian_derivatives=True),
        "Frangi": lambda x: filters.frangi(x, [1.5]),
        "Sato": lambda x: filters.sato(x, [1.5]),
        "equalisation": exposure.equalize_hist,
        "downsampling": lambda x: transform.downscale_local_mean(x, 2),
        "Otsu": lambda x: x > filters.threshold_otsu(x),
        "adaptive threshold": lambda x: x > filters.threshold_local(x, 7, offset=1.3),
        "RGB to HSV": lambda x: color.rgb2hsv(x, channel_axis=0),
        "topological thinning": lambda x: skeletonize(x, method="lee"),
        "peaks": lambda x: feature.peak_local_max(x, 2),
        "regions": regions,
    }
    if rank == 2:
        operations["Harris"] = feature.corner_harris
        operations["Canny"] = lambda x: feature.canny(x, 0, 100, 200)
    return operations


def with_opencv() -> Operations:
    import cv2

    def thin(x: Array, method: int) -> Any:
        return cv2.ximgproc.thinning(np.pad(255 * x, 1), thinningType=method)[1:-1, 1:-1] > 0

    def contours(x: Array) -> Any:
        found, _ = cv2.findContours(x, cv2.RETR_CCOMP, cv2.CHAIN_APPROX_NONE)
        return [(cv2.contourArea(one), cv2.arcLength(one, True)) for one in found]

    cv2.setNumThreads(1)
    reflect, clahe = {"borderType": cv2.BORDER_REFLECT}, cv2.createCLAHE()
    ball = (((np.indices((5, 5)) - 2) ** 2).sum(0) <= 4).astype(np.uint8)
    cross = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
    operations: Operations = {
        "Gaussian": lambda x: cv2.GaussianBlur(x, (9, 9), 1, **reflect),
        "uniform": lambda x: cv2.blur(x, (5, 5), **reflect),
        "median": lambda x: cv2.medianBlur(x, 3),
        "maximum": lambda x: cv2.dilate(x, np.ones((5, 5), np.uint8)),
        "Sobel": lambda x: cv2.Sobel(x, -1, 1, 0, **reflect),
        "Laplacian": lambda x: cv2.Laplacian(x, -1, **reflect),
        "equalisation": cv2.equalizeHist,
        "CLAHE, 2D": clahe.apply,
        "downsampling": lambda x: cv2.resize(x, None, None, 0.5, 0.5, cv2.INTER_AREA),
        "Otsu": lambda x: cv2.threshold(x, 0, 1, cv2.THRESH_OTSU)[1],
        "erosion by a ball": lambda x: cv2.erode(x, ball, **reflect),
        "binary erosion": lambda x: cv2.erode(x, cross, borderValue=0),
        "binary closing": lambda x: cv2.morphologyEx(x, cv2.MORPH_CLOSE, cross, borderValue=0),
        "Euclidean distance": lambda x: cv2.distanceTransform(x, cv2.DIST_L2, 0),
        "Manhattan distance": lambda x: cv2.distanceTransform(x, cv2.DIST_L1, 3),
        "Canny": lambda x: cv2.Canny(x, 100, 200) > 0,
        "Harris": lambda x: cv2.cornerHarris(x, 3, 3, 0.05),
        "regions": lambda x: cv2.connectedComponentsWithStats(x, connectivity=4)[2][1:],
        "contours, 2D": contours,
    }
    if hasattr(cv2, "ximgproc"):
        operations["Zhang-Suen, 2D"] = partial(thin, method=cv2.ximgproc.THINNING_ZHANGSUEN)
        operations["Guo-Hall, 2D"] = partial(thin, method=cv2.ximgproc.THINNING_GUOHALL)
    return operations


def contender_for(message: dict[str, Any], batch: Array, device: str) -> Contender | None:
    library, task, rank = message["library"], message["task"], batch.ndim - 2
    if (library == "CuPy") != (device != "cpu") or (library == "OpenCV" and rank == 3):
        return None
    module = import_module(MODULES[library])
    if task in ON_BYTES or (library, task) == ("OpenCV", "Canny"):
        batch = batch.astype(np.uint8)
    elif batch.dtype == np.uint8 and library != "OpenCV":
        batch = batch.view(bool)
    samples: Any = batch[:, 0] if batch.shape[1] == 1 else batch

    if library == "CuPy":
        module.cuda.Device(int(device.removeprefix("cuda:"))).use()
        operations = with_ndimage(module, import_module("cupyx.scipy.ndimage"), rank)
        samples = module.asarray(samples)
    elif library == "SciPy":
        operations = with_ndimage(np, import_module("scipy.ndimage"), rank)
    else:
        operations = with_opencv() if library == "OpenCV" else with_skimage(rank)
    if task not in operations:
        return None

    def run() -> Any:
        if library in ("scikit-image", "OpenCV"):
            return [operations[task](sample) for sample in samples]
        found = operations[task](samples)
        if library == "CuPy":
            module.cuda.Device().synchronize()
        return found

    def result(found: Any) -> Array:
        if (library, task) in UNLIKE:
            return np.empty(0, np.float32)
        if task in ("peaks", "regions", "contours, 2D"):
            return np.array([sum(map(len, found))], np.float32)
        return np.array([one.get() if library == "CuPy" else one for one in found], np.float32)

    return Contender(library, {library: module.__version__}, run, result)


if __name__ == "__main__":
    serve(contender_for)
