"""The peers of benches/reader: `python reader.py TensorStore|zarr-python LOCATION`.

It answers each line of JSON on standard input. Oblique geometry reads the enclosing box, and
samples it with SciPy. A surface's pixel positions are worked out before the clock starts.
"""

import asyncio
import itertools
import json
import os
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

Array = NDArray[Any]
Box = tuple[slice, ...]
Read = Callable[[list[Box]], list[Array]]

THREADS = len(os.sched_getaffinity(0))


def open_tensorstore(location: str) -> Read:
    import tensorstore

    context = {
        "cache_pool": {"total_bytes_limit": 0},
        "data_copy_concurrency": {"limit": THREADS},
        "file_io_concurrency": {"limit": THREADS},
        "http_request_concurrency": {"limit": 128},
    }
    store = location if "://" in location else {"driver": "file", "path": f"{location}/"}
    volume = tensorstore.open({"driver": "zarr", "kvstore": store, "context": context}).result()
    return lambda boxes: [read.result() for read in [volume[box].read() for box in boxes]]


def open_zarr(location: str) -> Read:
    import zarr.api.asynchronous

    zarr.config.set({"async.concurrency": 64, "threading.max_workers": THREADS})
    loop = asyncio.new_event_loop()
    volume = loop.run_until_complete(zarr.api.asynchronous.open_array(store=location, mode="r"))

    async def read(boxes: list[Box]) -> list[Any]:
        return await asyncio.gather(*(volume.getitem(box) for box in boxes))

    return lambda boxes: loop.run_until_complete(read(boxes))


def enclose(points: Array) -> tuple[Array, Box]:
    low = np.floor(points.min(axis=0)).astype(int).clip(0)
    return low, tuple(map(slice, low, np.ceil(points.max(axis=0)).astype(int) + 1))


def prepare(request: dict[str, Any], read: Read) -> Callable[[], list[Array]]:
    shape = np.array(request["shape"])
    linear = {"order": 1, "prefilter": False, "output": np.float32}
    if request["kind"] == "boxes":
        boxes = [tuple(map(slice, origin, origin + shape)) for origin in request["origins"]]
        return lambda: read(boxes)
    if request["kind"] == "oblique":
        origin, axes = np.array(request["origin"]), np.array(request["axes"])
        corners = np.array(list(itertools.product([0, 1], repeat=3))) * (shape - 1)
        low, box = enclose(origin + corners @ axes)
        frame = (axes.T, origin - low, tuple(shape))
        return lambda: [ndimage.affine_transform(read([box])[0], *frame, **linear)]
    pixels = np.indices(tuple(shape[1:])) * request["scale"]
    grid = np.array(request["grid"], np.float32).astype(float).transpose(2, 0, 1)
    points = np.stack([ndimage.map_coordinates(axis, pixels, order=1) for axis in grid])
    low, box = enclose(points.reshape(3, -1).T)
    points -= low[:, None, None]
    return lambda: [ndimage.map_coordinates(read([box])[0], points, **linear)]


def time_each(requests: list[dict[str, Any]], read: Read, seconds: float) -> list[float]:
    times: list[float] = []
    for request in itertools.takewhile(lambda _: sum(times) < 1e3 * seconds, requests):
        serve = prepare(request, read)
        start = time.perf_counter()
        serve()
        times.append(1e3 * (time.perf_counter() - start))
    return times


def main() -> None:
    library, location = sys.argv[1:]
    package = {"TensorStore": "tensorstore", "zarr-python": "zarr"}[library]
    read = (open_zarr if package == "zarr" else open_tensorstore)(location)
    for message in map(json.loads, sys.stdin):
        answer: object = None
        if "versions" in message:
            answer = [(name, version(name)) for name in [package, "numpy", "scipy"]]
        elif "time" in message:
            answer = time_each(message["time"], read, message["seconds"])
        else:
            np.array(prepare(message["save"], read)(), np.float32).tofile(message["path"])
        print(json.dumps(answer))


if __name__ == "__main__":
    main()
