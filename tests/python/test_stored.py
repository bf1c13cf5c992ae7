"""What users stored with version 1 of our formats. The samples lie beside the real data."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from inputs import REAL_DATA
from support import voxfeed

pytestmark = pytest.mark.skipif(not REAL_DATA, reason="needs VOXFEED_REAL_DATA")
STORED = Path(REAL_DATA or "", "../stored-v1").resolve()


def output_of(*arguments):
    voxfeed(*arguments, "-o", "out.npy")
    return np.load("out.npy")


def test_converted_volumes_open():
    voxels = np.load(STORED / "voxels.npy")
    np.testing.assert_array_equal(output_of("read", STORED / "scan.zarr"), voxels, strict=True)
    np.testing.assert_array_equal(output_of("read", STORED / "ids.zarr"), voxels > 240)


@pytest.mark.parametrize(("name", "flags"), [("recipe", ["--seed", 3]), ("plan", ["--replay"])])
def test_a_recipe_and_its_plan_give_their_result(name, flags):
    result = output_of("apply", STORED / f"{name}.toml", STORED / "scan.zarr", *flags)
    np.testing.assert_allclose(result, np.load(STORED / "plan-result.npy"), rtol=0, atol=1e-4)


def test_a_feed_goes_on_from_its_state():
    shutil.copyfile(STORED / "feed-state.json", "state.json")
    flags = "--shape 8,8,8 --batch 2 --samples 12 --seed 7 --digest --state state.json"
    rest = voxfeed("feed", STORED / "scan.zarr", *flags.split())
    assert rest == (STORED / "feed-rest.txt").read_bytes()
