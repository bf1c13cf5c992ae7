"""MONAI's sliding windows, for benches/tiles: `python sliding_window.py DEVICE`, with JSON lines.

The whole volume and its result stay on the device, and TensorStore reads and writes on all cores.
"""

import json
import sys
import time
from functools import cache
from importlib.metadata import version
from typing import Any

import monai
import numpy as np
import tensorstore
import torch
from monai.inferers import sliding_window_inference

DEVICE = sys.argv[1]


def compared(task: dict[str, Any]) -> list[float]:
    """The logits of two convolutions."""
    voxels, first, second = (torch.tensor(task[it]) for it in ["voxels", "first", "second"])

    def model(tiles: Any) -> Any:
        hidden = torch.conv3d(tiles, first.reshape(4, 1, 3, 3, 3), padding=1).relu()
        return torch.conv3d(hidden, second.reshape(2, 4, 3, 3, 3), padding=1)

    scan = voxels.reshape(1, 1, *task["shape"])
    logits = sliding_window_inference(scan, task["tile"], 4, model, overlap=0.5, mode="gaussian")
    return list(logits.flatten().tolist())


@cache
def pinned(shape: tuple[int, ...], dtype: Any) -> Any:
    """A buffer for the result, which only the first run pays for."""
    return torch.empty(shape, dtype=dtype, pin_memory=DEVICE != "cpu")


def create(path: str, result: Any) -> Any:
    """An array with the chunks, shards and codecs that voxfeed writes."""
    little = {"name": "bytes", "configuration": {"endian": "little"}}
    chunks = [little, {"name": "zstd", "configuration": {"level": 1, "checksum": True}}]
    sides = [[1, *(min(side, it) for it in result.shape[1:])] for side in [64, 256]]
    sharding = {"chunk_shape": sides[0], "codecs": chunks}
    metadata = {
        "shape": result.shape,
        "data_type": result.dtype.name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": sides[1]}},
        "codecs": [{"name": "sharding_indexed", "configuration": sharding}],
    }
    spec = {"driver": "zarr3", "kvstore": f"file://{path}", "metadata": metadata}
    return tensorstore.open(spec, create=True).result()


def timed(task: dict[str, Any]) -> dict[str, Any]:
    times = [time.perf_counter()]

    def lap() -> None:
        if DEVICE != "cpu":
            torch.cuda.synchronize()
        times.append(time.perf_counter())

    stored = tensorstore.open({"driver": "zarr3", "kvstore": f"file://{task['input']}"}).result()
    scan = torch.from_numpy(stored.read().result()).to(DEVICE)
    lap()
    scan = scan[None, None].float().sub_(110).div_(9)
    tile, batch = [task["tile"]] * 3, task["batch"]
    result = sliding_window_inference(scan, tile, batch, lambda x: x, 0.5, "gaussian")[0]
    if task["values"] == "probabilities":
        result = result.sigmoid_().mul_(255).round_().byte()
    if task["values"] == "argmax":
        result = result.gt(0).byte()
    lap()
    on_host = pinned(tuple(result.shape), result.dtype).copy_(result).numpy()
    create(task["output"], on_host).write(
        on_host, can_reference_source_data_indefinitely=True
    ).result()
    lap()
    return {"ms": 1e3 * (times[-1] - times[0]), "stages": (1e3 * np.diff(times)).tolist()}


def answer(task: dict[str, Any]) -> Any:
    if not task:
        return {"MONAI": monai.__version__, **{it: version(it) for it in ["torch", "tensorstore"]}}
    return compared(task) if "voxels" in task else timed(task)


with torch.inference_mode():
    for line in sys.stdin:
        print(json.dumps(answer(json.loads(line))))
