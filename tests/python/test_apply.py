"""`voxfeed apply`, `preview` and `ops`, against SciPy and NumPy."""

import json
import re
import subprocess

import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy import ndimage
from support import noise, voxfeed

SHAPES = [(9, 14, 11), (17, 12)]
RANDOM = """
[[step]]
op = "affine"
rotation = { uniform = [-40, 40] }

[[step]]
op = "gaussian_blur"
sigma = { uniform = [0.2, 1.5] }
p = 0.5

[[step]]
op = "gaussian_noise"
std = { log_uniform = [1, 30] }
"""


def save(recipe, data):
    with open("recipe.toml", "w") as file:
        file.write(recipe if "[[step]]" in recipe else f"step = [{{ {recipe} }}]")
    np.save("in.npy", data)


def apply(recipe, data, *flags):
    save(recipe, data)
    voxfeed("apply", "recipe.toml", "in.npy", "-o", "out.npy", *flags)
    return np.load("out.npy")


def percentile(x):
    low, high = np.percentile(x, [1, 99])
    return ((x - low) / (high - low)).clip(0, 1)


def rotated(x):
    return ndimage.rotate(x, 30, axes=(-2, -1), reshape=False, order=1, mode="reflect")


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("recipe", "expected"),
    [
        ("op = 'gaussian_blur', sigma = 1.3", lambda x: ndimage.gaussian_filter(x, 1.3)),
        ("op = 'median_filter', size = 4", lambda x: ndimage.median_filter(x, 4)),
        ("op = 'sharpen', strength = 1", lambda x: x - ndimage.laplace(x, mode="nearest")),
        ("op = 'normalize', method = 'percentile'", percentile),
        ("op = 'rotate90', turns = 3", lambda x: np.rot90(x, 3, (-2, -1))),
        ("op = 'transpose', axes = 'xy'", lambda x: x.swapaxes(-1, -2)),
        ("op = 'brightness_add', shift = 2, on = 'ct', into = 'other'", lambda x: x + 2),
        ("op = 'affine', rotation = ANGLES", rotated),
    ],
)
def test_a_step_agrees_with_scipy(shape, recipe, expected):
    data = noise(shape, "f4")
    result = apply(recipe.replace("ANGLES", "30" if len(shape) == 2 else "[30, 0, 0]"), data)
    assert result.dtype == "f4"
    np.testing.assert_allclose(result, expected(data.astype("f8")), rtol=1e-5, atol=5e-5)


def test_channels_stay_a_leading_axis_and_labels_keep_their_ids():
    ids = noise((2, 3, 4, 5), "u8")
    flipped = apply("op = 'flip', axes = 'y'", ids, "--labels")
    np.testing.assert_array_equal(flipped, ids[:, :, ::-1], strict=True)


def test_a_seed_or_a_printed_plan_repeats_a_result():
    data = noise((8, 9, 10), "u1")
    first = apply(RANDOM, data, "--seed", 3)
    plan = voxfeed("apply", "recipe.toml", "in.npy", "-o", "out.tif", "--seed", 3, "--plan")
    np.testing.assert_array_equal(tifffile.imread("out.tif"), first)
    np.testing.assert_array_equal(apply(plan.decode(), data, "--replay"), first)
    assert (apply(RANDOM, data, "--seed", 4) != first).any()


def test_a_bad_recipe_names_its_line_and_leaves_no_output(capfd, tmp_path):
    with pytest.raises(subprocess.CalledProcessError):
        apply(RANDOM.replace("sigma", "sigam"), noise((4, 4), "u1"))
    error = capfd.readouterr().err
    assert "recipe.toml: line 8" in error and "did you mean `sigma`" in error
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.npy", "recipe.toml"]


def test_a_preview_has_the_input_and_then_each_draw():
    data = np.zeros((6, 6, 6), "u1")
    data[:, :, 0] = 200
    save("op = 'flip', axes = 'x'", data)
    voxfeed("preview", "recipe.toml", "in.npy", "-o", "sheet.png", "--draws", 2)
    sheet = np.array(Image.open("sheet.png"))
    assert sheet.shape == (26, 26)
    np.testing.assert_array_equal(sheet[0, :6], [255, 0, 0, 0, 0, 0])
    np.testing.assert_array_equal(sheet[10, 20:], [0, 0, 0, 0, 0, 255])


def test_ops_lists_each_operation_with_its_parameters():
    operations = {each["name"]: each for each in json.loads(voxfeed("ops", "--json"))}
    sigma, truncate, _ = operations["gaussian_blur"]["parameters"]
    assert (sigma["name"], sigma["default"], truncate["default"]) == ("sigma", None, "4.0")
    assert "gaussian_filter" in operations["gaussian_blur"]["summary"]
    assert all(name.encode() in voxfeed("ops") for name in operations)


def test_a_longer_run_compiles_no_more_kernels(monkeypatch, tmp_path):
    def launched(recipe):
        """CubeCL names a kernel by its function, and a hash of what it is specialised for."""
        save(recipe, noise((40, 40, 40), "u1"))
        log = tmp_path / f"{len(recipe)}.log"
        monkeypatch.setenv("CUBECL_DEBUG_LOG", str(log))
        flags = "--recipe recipe.toml --shape 8,8,8 --batch 2 --samples 200"
        voxfeed("feed", "in.npy", *flags.split())
        return re.findall(r"\| (\w+_[0-9a-f]{8})\b", log.read_text())

    kernels = launched(RANDOM)
    assert len(kernels) >= 100
    assert set(kernels[: len(kernels) // 50]) == set(kernels)
    assert set(launched(RANDOM.replace("1.5", "0.75"))) != set(kernels)
