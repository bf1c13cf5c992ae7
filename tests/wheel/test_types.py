"""The installed package's types, as mypy sees them."""

import subprocess
import sys
from pathlib import Path

import pytest
from tools import run

pytest.importorskip("mypy")

PROGRAM = """\
import numpy as np
import voxfeed as vf
from voxfeed import steps

pipeline = vf.Pipeline([steps.GaussianBlur(vf.uniform(0.5, 1), border="wrap", p=0.2)])
crops = vf.RandomCrops([vf.Case(image=vf.Volume("scan.zarr", level=1))], (8, 8, 8), 10)
for batch in vf.DataLoader(crops, batch_size=8, pipeline=pipeline):
    shape: tuple[int, ...] = np.from_dlpack(batch["image"]).shape
steps.GaussianBlur(1, border="warp")
steps.GaussianBlur(sigam=1)
steps.GaussianNoise((0, 1))
steps.Blur()
vf.Volume("scan.zarr", levle=1)
"""


def test_the_package_and_its_stubs_pass_mypy():
    run(sys.executable, "-m", "mypy", "--strict", "--package", "voxfeed")


def test_the_stubs_agree_with_the_modules():
    run(sys.executable, "-m", "mypy.stubtest", "voxfeed._native", "voxfeed.steps")


def test_mypy_finds_a_users_mistakes_and_nothing_else():
    Path("program.py").write_text(PROGRAM)
    words = [sys.executable, "-m", "mypy", "--strict", "program.py"]
    lines = subprocess.run(words, capture_output=True, text=True, check=False).stdout.splitlines()
    assert {int(line.split(":")[1]) for line in lines if ": error:" in line} == set(range(9, 14))
