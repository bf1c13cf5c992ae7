"""The loader's rate in Python, with PyTorch taking each batch, beside that of `voxfeed feed`.

python benches/python_loader.py --device cuda
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
import voxfeed as vf

BATCH = 8
RECIPE = '[[step]]\nop = "normalize"\nmethod = "z_score"\n'


def command(*words: object) -> str:
    return subprocess.check_output([sys.executable, "-m", "voxfeed", *map(str, words)], text=True)


def rate_in_rust(scan: Path, recipe: Path, side: int, samples: int, device: str) -> float:
    settings = ["--shape", f"{side},{side},{side}", "--samples", samples, "--batch", BATCH]
    return float(
        command("--device", device, "feed", scan, "--recipe", recipe, *settings).split()[0]
    )


def rate_in_python(scan: Path, recipe: Path, side: int, samples: int, device: str) -> float:
    """As in `voxfeed feed`, the caches start empty, and the time runs from the first batch."""
    crops = vf.RandomCrops(vf.Case(scan), (side,) * 3, samples)
    batches = iter(vf.DataLoader(crops, BATCH, pipeline=vf.Pipeline.load(recipe), device=device))
    torch.from_dlpack(next(batches)["image"])
    start = time.perf_counter()
    taken = sum(len(torch.from_dlpack(batch["image"])) for batch in batches)
    return taken / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="auto")
    parser.add_argument(
        "--side", type=int, default=128, help="of a crop; the scan's is 8 times that"
    )
    parser.add_argument("--samples", type=int, default=80_000)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        noise, scan, recipe = (Path(name, it) for it in ["scan.npy", "scan.zarr", "z.toml"])
        np.save(
            noise, np.random.default_rng(0).integers(64, 192, [8 * arguments.side] * 3, np.uint8)
        )
        command("convert", noise, scan)
        recipe.write_text(RECIPE)
        task = (scan, recipe, arguments.side, arguments.samples, arguments.device)
        # The first round compiles kernels.
        rounds = [(rate_in_rust(*task), rate_in_python(*task)) for _ in range(1 + arguments.rounds)]
    rust, python = zip(*rounds[1:])
    share = statistics.median(python) / statistics.median(rust)
    print(json.dumps({"settings": vars(arguments), "rust": rust, "python": python, "share": share}))


if __name__ == "__main__":
    main()
