"""The workload, and how a peer is timed on it. benches/collections/ours.rs does so for voxfeed."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch

# How many foreground voxels of a case are kept as centres of crops, as in nnU-Net.
CENTRES = 10_000


@dataclass
class Workload:
    name: str
    device: str
    cores: int
    # The paths of each case's image and label.
    cases: list[list[str]]
    # In the order of RAS.
    spacing_xyz: list[float]
    window: list[float]
    mean: float
    std: float
    side: int
    batch: int
    foreground: float
    # No further case is prepared after so many seconds.
    warming_limit_s: float
    # How long batches are thrown away once the cache is warm.
    settling_s: float
    rounds: int
    round_s: float

    def normalize(self, image: Any) -> Any:
        return image.clamp_(*self.window).sub_(self.mean).div_(self.std)


@dataclass
class Prepared:
    cases: int
    # Endless batches of images and labels, anywhere in memory.
    batches: Iterator[tuple[Any, Any]]


def measure(workload: Workload, prepare: Callable[[Workload, float], Prepared]) -> dict[str, Any]:
    """Imports and the device's start are not timed. `prepare` also gets its deadline."""
    device = torch.device(workload.device)
    # Each core has a thread or a worker of its own.
    torch.set_num_threads(1)
    if device.type == "cuda":
        torch.cuda.set_device(device.index or 0)
    torch.zeros(1, device=device)

    start = time.perf_counter()
    prepared = prepare(workload, start + workload.warming_limit_s)
    warm_s = time.perf_counter() - start

    def milliseconds_per_batch(seconds: float) -> float:
        begin, count = time.perf_counter(), 0
        while count == 0 or time.perf_counter() - begin < seconds:
            for array in next(prepared.batches):
                assert array.shape == (workload.batch, 1, *[workload.side] * 3), array.shape
                array.to(device, non_blocking=True)
            count += 1
        if device.type == "cuda":
            torch.cuda.synchronize()
        return 1e3 * (time.perf_counter() - begin) / count

    milliseconds_per_batch(0)
    first_batch_s = time.perf_counter() - start
    milliseconds_per_batch(workload.settling_s)
    return {
        "first_batch_s": first_batch_s,
        "warm_s": warm_s,
        "warm_cases": prepared.cases,
        "batch_ms": [milliseconds_per_batch(workload.round_s) for _ in range(workload.rounds)],
    }
