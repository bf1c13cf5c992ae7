"""The resident cases of benches/sampler.rs in PyTorch: `python grid_sample.py [cuda|cpu]`.

The volume is already float32 on the device, which favours PyTorch. A request is timed from the
call until the device has finished: with its grid made in the call, and with the grid made before.
"""

import itertools
import math
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

import torch
from torch.nn import functional

LENGTH = 128
SIZE = 4 * LENGTH
DEVICE = sys.argv[1] if len(sys.argv) > 1 else "cuda"


def frames(degrees: float) -> torch.Tensor:
    """For each octant, the 4 × 3 matrix from (k, j, i, 1) to grid_sample's XYZ coordinates."""
    sin, cos = math.sin(math.radians(degrees)), math.cos(math.radians(degrees))
    axes = torch.tensor(
        [[cos, sin * cos, sin * sin], [-sin, cos * cos, cos * sin], [0.0, -sin, cos]]
    )
    octants = torch.tensor([[octant >> dim & 1 for dim in range(3)] for octant in range(8)])
    origins = (1 + 2 * octants) * LENGTH + 5 - axes.sum(0) * (LENGTH // 2)
    matrices = torch.cat([axes.expand(8, 3, 3), origins[:, None]], 1) * 2 / (SIZE - 1)
    matrices[:, 3] -= 1
    return matrices.flip(2).to(DEVICE)


def make_grid(frame: torch.Tensor) -> torch.Tensor:
    steps = torch.arange(LENGTH, device=DEVICE)[:, None]
    k, j, i = (steps * frame[:, None, axis] for axis in range(3))
    rows = (frame[:, None, 3] + k)[:, :, None] + j[:, None]
    return rows[:, :, :, None] + i[:, None, None]


def sample(volume: torch.Tensor, grid: torch.Tensor) -> torch.Tensor:
    return functional.grid_sample(
        volume.expand(len(grid), -1, -1, -1, -1), grid, align_corners=True
    )


def sample_frame(volume: torch.Tensor, frame: torch.Tensor) -> torch.Tensor:
    return sample(volume, make_grid(frame))


def median_ms(requests: list[Callable[[], object]]) -> float:
    times = []
    for request in itertools.islice(itertools.cycle(requests), 300 if DEVICE == "cuda" else 12):
        start = time.perf_counter()
        request()
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    return 1e3 * statistics.median(times[len(times) // 4 :])


def main() -> None:
    volume = torch.randint(256, (1, 1, SIZE, SIZE, SIZE), device=DEVICE).float()
    for degrees, batch in itertools.product([0, 10, 45], [1, 8]):
        requests = frames(degrees).split(batch)
        whole = median_ms([partial(sample_frame, volume, frame) for frame in requests])
        ready = median_ms([partial(sample, volume, make_grid(frame)) for frame in requests])
        print(f"turned {degrees}, batch {batch}: {whole:.3f} ms, {ready:.3f} ms with a ready grid")
    batch_of_floats = torch.rand(8, LENGTH, LENGTH, LENGTH, device=DEVICE)
    print(f"copy of 8 crops: {median_ms([batch_of_floats.clone]):.3f} ms")


if __name__ == "__main__":
    main()
