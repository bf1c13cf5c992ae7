"""Tests of the installed wheel. They need only pytest, except for those that name a framework."""

import numpy as np
import pytest
from tools import command

LAUNCHER_VARIABLES = ["RANK", "WORLD_SIZE", "LOCAL_RANK"]


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("VOXFEED_CACHE_DIR", str(tmp_path / "cache"))
    for name in LAUNCHER_VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def scans(tmp_path_factory):
    """A folder with a random scan and its labels, as .npy and as Zarr."""
    folder, rng = tmp_path_factory.mktemp("scans"), np.random.default_rng(1)
    scan = rng.integers(0, 256, (70, 81, 93), np.uint8)
    for name, voxels in [("scan", scan), ("ink", (scan > 250).astype(np.uint8))]:
        np.save(folder / f"{name}.npy", voxels)
        command("convert", folder / f"{name}.npy", folder / f"{name}.zarr")
    return folder
