"""The peer of benches/augmentation: benches/heavy.toml in CuPy or SciPy, as its argument says.

The first line of JSON on standard input names a batch of float32 cubes, and it answers each line.
All that depends only on the shape is computed once, and not timed.
"""

import json
import math
import sys
import time
from importlib import import_module
from typing import Any

import numpy as np

IS_GPU = sys.argv[1] == "CuPy"
xp = import_module("cupy" if IS_GPU else "numpy")
ndimage = import_module("cupyx.scipy.ndimage" if IS_GPU else "scipy.ndimage")
SPACE = (1, 2, 3)


def fused(function: Any) -> Any:
    return xp.fuse(function) if IS_GPU else function


def spline_matrix(side: int, spacing: float) -> Any:
    """Each voxel's weight for each knot."""
    place = np.arange(side)[:, None] / spacing
    distance = np.abs(place + 1 - np.arange(int((side - 1) / spacing) + 4))
    weights = (np.maximum(2 - distance, 0) ** 3 - 4 * np.maximum(1 - distance, 0) ** 3) / 6
    return xp.asarray(weights, dtype="float32")


def window(side: int, scale: float) -> Any:
    edges = (np.arange(side + 1) - 0.5 - side / 2) / scale / math.sqrt(2)
    mass = np.diff([math.erf(edge) for edge in edges])
    product = np.einsum("i,j,k", mass, mass, mass)
    return xp.asarray((product - product.min()) / np.ptp(product), dtype="float32")


def coarse_matrix(side: int, scale: float) -> Any:
    cells = max(1, round(scale * side))
    place = ((np.arange(side) + 0.5) * cells / side - 0.5).clip(0, cells - 1)
    weights = np.maximum(1 - np.abs(place[:, None] - np.arange(cells)), 0)
    voxels = (2 * np.arange(cells) + 1) * side // (2 * cells)
    return xp.asarray(weights @ np.eye(side)[voxels], dtype="float32")


def along_all_axes(matrix: Any, cubes: Any) -> Any:
    planes = matrix @ (cubes @ matrix.T)
    flat = matrix @ planes.reshape(*planes.shape[:-2], -1)
    return flat.reshape(*flat.shape[:-1], *planes.shape[-2:])


def philox_normal(count: int, key: int) -> Any:
    """The numbers that voxfeed draws on the device: Philox 2x32-10, then Box and Muller."""
    left, right = np.arange(count, dtype="uint64") // 2, np.full(count, key >> 32, dtype="uint64")
    for number in range(10):
        product = left * 0xD256D193
        left = (product >> 32) ^ ((key + number * 0x9E3779B9) % 2**32) ^ right
        right = product % 2**32
    u, v = (((bits >> 9) + 0.5) / 2**23 for bits in (left, right))
    return np.sqrt(-2 * np.log(u)) * np.cos(2 * np.pi * (v - np.arange(count) % 2 / 4))


def statistic(name: str, x: Any) -> Any:
    # CuPy reduces a row much faster than several axes.
    return getattr(x.reshape(len(x), -1), name)(axis=1).reshape(-1, 1, 1, 1)


@fused
def stretch(x: Any, mean: Any, low: Any, high: Any) -> Any:
    return xp.minimum(xp.maximum(mean + 1.15 * (x - mean), low), high)


@fused
def bend(x: Any, low: Any, high: Any) -> Any:
    return low + (high - low) * ((x - low) / xp.maximum(high - low, 1e-7)) ** 0.9


@fused
def blend(x: Any, other: Any, weight: Any) -> Any:
    return x + weight * (other - x)


class Recipe:
    def __init__(self, samples: int, side: int) -> None:
        self.spline = spline_matrix(side, 24.0)
        self.knots = (samples, 3, *[self.spline.shape[1]] * 3)
        self.grid = xp.asarray(np.indices([side] * 3), dtype="float32")
        weights = window(side, 12.0)
        self.shares = weights / (weights.sum() + 1e-8)
        self.contrast, self.smoothing = -0.1 * weights, 0.3 * weights
        self.coarse = coarse_matrix(side, 0.85)
        faces = np.abs(np.indices([3] * 3) - 1).sum(axis=0)
        stencil = np.select([faces == 0, faces == 1], [1.6, -0.1])
        self.stencil = xp.asarray(stencil[None], dtype="float32")

    def elastic(self, x: Any, knots: Any) -> Any:
        shares = self.spline.mean(axis=0, keepdims=True)
        field = along_all_axes(self.spline, knots - along_all_axes(shares, knots))
        components = field.reshape(-1, *x.shape[1:])
        slopes: Any = sum(statistic("max", abs(xp.diff(components, axis=axis))) for axis in SPACE)
        rms = xp.sqrt(3 * statistic("mean", field * field))
        gain = xp.minimum(2.0 / rms, 0.8 / statistic("max", slopes.reshape(-1, 3)))
        field *= gain[..., None]
        field += self.grid
        warped = xp.empty_like(x)
        for cube, positions, output in zip(x, field, warped, strict=True):
            ndimage.map_coordinates(cube, positions, output, order=1, mode="nearest")
        return warped

    def __call__(self, x: Any, knots: Any) -> Any:
        low = statistic("min", x)
        x = self.elastic((x - low) / (statistic("max", x) - low), knots)
        x = ndimage.median_filter(x, (1, 3, 3, 3))[..., ::-1]
        x = ndimage.gaussian_filter(x, (0, 0.7, 0.7, 0.7), mode="mirror", truncate=3.0)
        x = x * 1.1 + 0.03
        x = stretch(x, *(statistic(name, x) for name in ["mean", "min", "max"]))
        x = bend(x, statistic("min", x), statistic("max", x))
        x = blend(x, statistic("sum", x * self.shares), self.contrast)
        x = blend(x, ndimage.gaussian_filter(x, (0, 1, 1, 1)), self.smoothing)
        return along_all_axes(self.coarse, ndimage.correlate(x, self.stencil, mode="nearest"))


def time_once(recipe: Recipe, x: Any) -> float:
    start = time.perf_counter()
    recipe(x, xp.random.standard_normal(recipe.knots).astype("float32"))
    if IS_GPU:
        xp.cuda.Device().synchronize()
    return 1e3 * (time.perf_counter() - start)


def main() -> None:
    settings = json.loads(input())
    samples, _, *cube = settings["shape"]
    x = xp.asarray(np.fromfile(settings["path"], "float32").reshape(samples, *cube))
    recipe = Recipe(samples, cube[0])
    time_once(recipe, x)
    names = ["cupy"] if IS_GPU else ["numpy", "scipy"]
    print(json.dumps([(name, import_module(name).__version__) for name in names]))
    for message in map(json.loads, sys.stdin):
        if "time" in message:
            print([time_once(recipe, x) for _ in range(message["time"])])
        else:
            knots = [philox_normal(math.prod(recipe.knots[1:]), key) for key in message["keys"]]
            result = recipe(x, xp.asarray(np.reshape(knots, recipe.knots), dtype="float32"))
            result.astype("float32").tofile(settings["path"])
            print("null")


if __name__ == "__main__":
    main()
