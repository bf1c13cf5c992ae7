import os
import struct
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import voxfeed as vf

DEVICE = os.environ.get("VOXFEED_TEST_DEVICE", "cpu")
PROGRAM = Path(sys.executable).with_name("voxfeed")
ROOT = Path(__file__).parents[2]
# Long enough for a slow machine, and an end to any hang.
TIMEOUT = 300


def run(*words, **options):
    words = list(map(str, words))
    done = subprocess.run(
        words, capture_output=True, text=True, timeout=TIMEOUT, check=False, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def command(*words):
    return run(PROGRAM, "--device", DEVICE, *words)


def script(text):
    """The words that run `text` in a new interpreter, with `vf`, `np` and `DEVICE` at hand."""
    head = f"import signal, numpy as np, voxfeed as vf\nDEVICE = {DEVICE!r}\n"
    # A job in a shell's background would ignore Ctrl-C.
    head += "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
    Path("script.py").write_text(head + textwrap.dedent(text))
    return [sys.executable, "script.py"]


def loader_of(scans, samples=10, **options):
    case = vf.Case(image=vf.Volume(scans / "scan.zarr"), label=vf.Volume(scans / "ink.zarr"))
    crops = vf.RandomCrops([case], (8, 9, 10), samples)
    return vf.DataLoader(crops, **{"batch_size": 2, "seed": 7, "device": DEVICE} | options)


def contents(batches):
    """What makes two runs equal."""
    return [
        (batch.indices, {name: array.numpy().tobytes() for name, array in batch.items()})
        for batch in batches
    ]


def write_nifti(path, zyx, spacing=(1, 1, 1), scale=0, offset=0):
    """A NIfTI-1 file of int16, with the ZYX `spacing` in millimetres. Four axes are CZYX."""
    header, [z, y, x] = bytearray(352), spacing
    struct.pack_into("<i", header, 0, 348)
    struct.pack_into("<8h", header, 40, zyx.ndim, *zyx.shape[::-1], *[1] * (7 - zyx.ndim))
    struct.pack_into("<2h", header, 70, 4, 16)
    struct.pack_into("<8f3f", header, 76, 1, x, y, z, 1, 1, 1, 1, 352, scale, offset)
    struct.pack_into("<b", header, 123, 2)
    struct.pack_into("<h", header, 254, 1)
    struct.pack_into("<12f", header, 280, x, 0, 0, 0, 0, y, 0, 0, 0, 0, z, 0)
    header[344:348] = b"n+1\0"
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_bytes(header + zyx.astype("<i2").tobytes())


def write_collection(cases=5):
    """Noisy scans in images/, each with a bright ball that is its label in labels/."""
    rng = np.random.default_rng(2)
    for number in range(cases):
        shape, spacing = (20 + number, 32, 30), (1.5 + number / 10, 1, 1)
        centre = rng.uniform(8, 14, (3, 1, 1, 1))
        ball = np.square(np.indices(shape) - centre).sum(0) < 49
        write_nifti(f"images/{number}.nii", rng.normal(0, 30, shape) + 100 * ball, spacing)
        write_nifti(f"labels/{number}.nii", ball, spacing)
