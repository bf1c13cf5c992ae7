"""A signal ends a command without leaving its unfinished output."""

import os
import signal
import subprocess
import time

import pytest
import zarr
from support import DEVICE, voxfeed

# Each would run for hours.
COMMANDS = [
    "convert in.zarr out.zarr",
    "read in.zarr -o out.zarr --shape 20000,20000,20000",
    "read in.zarr -o out.zarr --shape 10000,10000,10000 --axes 1,0,0,0,1,0,0,0,1",
]


def start(folder, line, prefix=()):
    """A child that has made its unfinished output."""
    command = [*prefix, os.environ["VOXFEED_BINARY"], *line.split(), "--device", DEVICE]
    child = subprocess.Popen(command, cwd=folder)
    while child.poll() is None and not list(folder.glob(".voxfeed-*/.tmp*")):
        time.sleep(0.01)
    return child


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("line", COMMANDS)
def test_a_signal_leaves_no_draft(tmp_path, line, number):
    zarr.create_array(tmp_path / "in.zarr", shape=(90_000,) * 3, chunks=(64,) * 3, dtype="u1")
    child = start(tmp_path, line)
    child.send_signal(number)
    assert child.wait() == -number
    assert os.listdir(tmp_path) == ["in.zarr"]


def test_a_second_signal_ends_a_command_that_is_stuck(tmp_path):
    zarr.create_array(tmp_path / "in.zarr", shape=(8, 8), dtype="u1", zarr_format=2)
    # Opening a pipe that nobody writes to never returns.
    os.mkfifo(tmp_path / "in.zarr" / "0.0")
    child = start(tmp_path, COMMANDS[0])
    while child.poll() is None:
        child.send_signal(signal.SIGINT)
        time.sleep(0.01)
    assert child.returncode == -signal.SIGINT
    assert not (tmp_path / "out.zarr").exists()


def test_a_rerun_removes_the_folder_of_a_dead_run_and_not_that_of_a_living_one(tmp_path):
    zarr.create_array("in.zarr", shape=(90_000,) * 3, chunks=(64,) * 3, dtype="u1")
    child = start(tmp_path, COMMANDS[0], prefix=["nohup"])
    child.send_signal(signal.SIGHUP)
    voxfeed("read", "in.zarr", "-o", "out.zarr", "--shape", "2,2,2")
    assert child.poll() is None and len(list(tmp_path.glob(".voxfeed-*"))) == 1
    child.kill()
    child.wait()
    voxfeed("read", "in.zarr", "-o", "out.zarr", "--shape", "2,2,2")
    assert not list(tmp_path.glob(".voxfeed-*"))
