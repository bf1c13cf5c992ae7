"""The wheel's `voxfeed` command, and that the same settings give its very batches."""

import json
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
import voxfeed as vf
from tools import DEVICE, PROGRAM, ROOT, TIMEOUT, command, write_collection

RECIPE = ROOT / "crates/voxfeed-ops/recipes/nnunet.toml"


def assert_batches_are_in(folder, loader, names=("image", "label")):
    for batch in loader:
        assert tuple(batch) == names
        for name, array in batch.items():
            path = Path(folder, f"{batch.indices[0] // loader.batch_size:06}.{name}.npy")
            written = np.load(path)
            assert (array.shape, array.dtype) == (written.shape, written.dtype)
            assert array.numpy().tobytes() == written.tobytes(), path
            path.unlink()
    assert list(Path(folder).iterdir()) == []


def test_a_thousand_batches_equal_the_command_lines(scans):
    side = 12 if DEVICE == "cpu" else 32
    inputs = [scans / "scan.zarr", "--label", scans / "ink.zarr", "--recipe", RECIPE]
    settings = ["--shape", f"{side},{side},{side}", "--samples", 2999, "--batch", 3, "--seed", 7]
    command("feed", *inputs, *settings, "-o", "fed")

    case = vf.Case(image=vf.Volume(scans / "scan.zarr"), label=vf.Volume(scans / "ink.zarr"))
    crops, pipeline = vf.RandomCrops([case], (side,) * 3, 2999), vf.Pipeline.load(RECIPE)
    loader = vf.DataLoader(crops, batch_size=3, seed=7, pipeline=pipeline, device=DEVICE)
    assert len(loader) == 1000
    assert_batches_are_in("fed", loader)


@pytest.mark.parametrize("rank", [0, 1])
def test_a_launched_rank_gets_the_command_lines_share(scans, monkeypatch, rank):
    settings = ["--shape", "4,5,6", "--samples", 9, "--batch", 2, "--rank", rank, "--world", 2]
    command("feed", scans / "scan.zarr", *settings, "-o", "fed")
    for name, value in {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": 2}.items():
        monkeypatch.setenv(name, str(value))
    crops = vf.RandomCrops(vf.Case(scans / "scan.zarr"), (4, 5, 6), 9)
    loader = vf.DataLoader(crops, 2, device=DEVICE)
    assert len(loader) == 3 - rank
    assert_batches_are_in("fed", loader, ("image",))


def test_a_collection_is_measured_and_sampled_as_by_the_command_line():
    write_collection()
    Path("stats.json").write_text(command("stats", "images/*", "--mask", "labels/*", "--json"))
    cases = vf.Collection("images/*", "labels/*", fill_id=-1)
    statistics = vf.CollectionStatistics.of(cases, mask="label", device=DEVICE)
    statistics.save("own.json")
    assert json.loads(Path("own.json").read_text()) == json.loads(Path("stats.json").read_text())
    assert vf.CollectionStatistics.load("stats.json").channels == statistics.channels

    inputs = ["images/*", "--label", "labels/*", "--label-fill", -1, "--fold", "1/5"]
    preparing = ["--spacing", "2,1.25,1.25", "--normalize", "stats.json", "--valid-masks"]
    sampling = ["--shape", "24,8,8", "--samples", 20, "--foreground", 0.5, "--draw", "equally"]
    command("feed", *inputs, *preparing, *sampling, "--locality", 2, "-o", "fed")
    cases = cases.fold(1, 5)[0].with_spacing((2, 1.25, 1.25))
    cases = cases.normalized(statistics.ct_normalization())
    crops = vf.RandomCrops(cases, (24, 8, 8), 20, foreground=0.5, weights="equally", locality=2)
    loader = vf.DataLoader(crops, 8, device=DEVICE, valid_masks=True)
    assert_batches_are_in("fed", loader, ("image", "label", "image.valid"))


def test_whole_images_equal_the_command_lines():
    write_collection()
    settings = ["--whole", "contain", "--shape", "8,8,8", "--normalize", "case"]
    command("feed", "images/*", *settings, "-o", "fed")
    cases = vf.Collection("images/*").normalized(vf.Intensities.by_case())
    loader = vf.DataLoader(vf.WholeImages(cases, (8, 8, 8), "contain"), 8, device=DEVICE)
    assert_batches_are_in("fed", loader, ("image",))


@pytest.mark.parametrize(
    ("words", "status", "text"),
    [
        (["--version"], 0, f"voxfeed {vf.__version__}"),
        (["info", "absent.zarr"], 1, "error: absent.zarr"),
        (["info"], 2, "Usage: voxfeed info"),
    ],
)
def test_the_command_has_the_programs_exit_status(words, status, text):
    done = subprocess.run([PROGRAM, *words], capture_output=True, text=True, check=False)
    assert done.returncode == status
    assert text in done.stdout + done.stderr


def test_ctrl_c_ends_the_command_after_it_has_saved(scans):
    settings = ["--shape", "4,4,4", "--samples", str(10**12), "--digest", "--state", "state.json"]
    words = [PROGRAM, "--device", DEVICE, "feed", scans / "scan.zarr", *settings]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        before = Path("state.json").read_text()
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=TIMEOUT)
    assert (process.returncode, errors) == (-signal.SIGINT, b"")
    assert Path("state.json").read_text() != before
