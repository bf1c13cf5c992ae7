"""The workload, and how a peer is timed on it. benches/collections/ours.rs does so for voxfeed."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from unet_top import make_update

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
    # When the first batch came, if the loader has warmed its cache by delivering batches.
    first_batch_at: float | None = None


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

    def load() -> Any:
        """Brings a batch to the device, and gives its image."""
        arrays = [array.to(device, non_blocking=True) for array in next(prepared.batches)]
        for array in arrays:
            assert array.shape == (workload.batch, 1, *[workload.side] * 3), array.shape
        return arrays[0]

    def milliseconds_per_batch(work: Callable[[], object], seconds: float) -> float:
        begin, count = time.perf_counter(), 0
        while count == 0 or time.perf_counter() - begin < seconds:
            work()
            count += 1
        if device.type == "cuda":
            torch.cuda.synchronize()
        return 1e3 * (time.perf_counter() - begin) / count

    image = load()
    if device.type == "cuda":
        torch.cuda.synchronize()
    first_batch_s = (prepared.first_batch_at or time.perf_counter()) - start
    milliseconds_per_batch(load, workload.settling_s)
    batch_ms = [milliseconds_per_batch(load, workload.round_s) for _ in range(workload.rounds)]

    update, model_ms, training_ms = make_update(device), [], []
    # cuDNN tunes its kernels in the first update.
    update(image)
    milliseconds_per_batch(lambda: update(load()), workload.round_s)
    for _ in range(workload.rounds // 2):
        # Rounds are long, so that batches which were prefetched in between count little.
        training_ms.append(milliseconds_per_batch(lambda: update(load()), 2 * workload.round_s))
        model_ms.append(milliseconds_per_batch(lambda: update(image), workload.round_s / 4))
    return {
        "first_batch_s": first_batch_s,
        "warm_s": warm_s,
        "warm_cases": prepared.cases,
        "batch_ms": batch_ms,
        "training_ms": training_ms,
        "model_ms": model_ms,
    }
