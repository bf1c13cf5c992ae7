"""The peer of benches/loader and benches/stored: PyTorch's DataLoader over TensorStore.

The first line of JSON on standard input holds the settings, and it answers each line. Workers read
a whole batch of bytes at once, which is pinned, and the GPU widens and z-scores it. A worker that
has a cache first fills it with the whole volume.
"""

import json
import sys
import time
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import torch


class Batches:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.settings = settings

    @cached_property
    def volume(self) -> Any:
        # Opened in each worker, because TensorStore does not survive a fork.
        import tensorstore

        store = {"driver": "file", "path": f"{self.settings['path']}/"}
        is_v3 = Path(self.settings["path"], "zarr.json").exists()
        spec = {
            "driver": "zarr3" if is_v3 else "zarr",
            "kvstore": store,
            "context": {"cache_pool": {"total_bytes_limit": self.settings["cache"]}},
            "recheck_cached_data": False,
        }
        volume = tensorstore.open(spec).result()
        for z in range(0, volume.shape[0] if self.settings["cache"] else 0, 128):
            volume[z : min(z + 128, volume.shape[0])].read().result()
        return volume

    def read(self, origins: Any) -> Any:
        boxes = [tuple(slice(at, at + self.settings["side"]) for at in each) for each in origins]
        reads = [self.volume[box].read() for box in boxes]
        # In a worker, this stacks straight into shared memory.
        return torch.utils.data.default_collate([read.result()[None] for read in reads])

    def __len__(self) -> int:
        return int(self.settings["batches"])

    def __getitem__(self, _: int) -> Any:
        room = np.array(self.volume.shape) - self.settings["side"] + 1
        return self.read(np.random.default_rng().integers(room, size=(self.settings["batch"], 3)))


def z_score(batch: Any) -> Any:
    voxels = batch.cuda(non_blocking=True).float()
    std, mean = torch.std_mean(voxels, dim=(2, 3, 4), correction=0, keepdim=True)
    return voxels.sub_(mean).div_(std)


def time_epoch(loader: Any) -> float:
    batches = iter(loader)
    z_score(next(batches))
    torch.cuda.synchronize()
    start = time.perf_counter()
    count = sum(z_score(batch) is not None for batch in batches)
    torch.cuda.synchronize()
    return 1e3 * (time.perf_counter() - start) / count


def main() -> None:
    settings = json.loads(input())
    options = {"batch_size": None, "pin_memory": True, "persistent_workers": True}
    loader = torch.utils.data.DataLoader(
        Batches(settings), num_workers=settings["workers"], **options
    )
    time_epoch(loader)
    print(json.dumps([(name, version(name)) for name in ["torch", "tensorstore"]]))
    for message in map(json.loads, sys.stdin):
        if "time" in message:
            print(time_epoch(loader))
        else:
            crop = z_score(Batches(settings | {"cache": 0}).read([message["save"]]))
            crop.cpu().numpy().tofile(message["path"])
            print("null")


if __name__ == "__main__":
    main()
