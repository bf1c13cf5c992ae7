"""The classes that are made from the catalogue, and pipelines on the user's own arrays."""

import inspect
import json
import pickle
import tomllib

import numpy as np
import pytest
import voxfeed as vf
from tools import ROOT, command
from voxfeed import _catalogue, steps

BY_OP = {getattr(steps, name).op: getattr(steps, name) for name in steps.__all__}


def test_each_operation_is_a_class_with_its_keywords_and_documentation():
    operations = json.loads(command("ops", "--json"))
    assert set(BY_OP) == {operation["name"] for operation in operations}
    for operation in operations:
        step = BY_OP[operation["name"]]
        assert step.__doc__.startswith(operation["summary"])
        if step is steps.OneOf:
            continue
        keywords = {name.rstrip("_") for name in inspect.signature(step).parameters}
        for parameter in operation["parameters"]:
            assert parameter["name"] in keywords
            assert parameter["summary"] in " ".join(step.__doc__.split())
            assert _catalogue.annotation_of(parameter["kind"]) != "Any", parameter["kind"]


def of_table(table):
    def value_of(value):
        if isinstance(value, dict):
            [(name, numbers)] = value.items()
            return vf.choice(numbers) if name == "choice" else getattr(vf, name)(*numbers)
        return [value_of(entry) for entry in value] if isinstance(value, list) else value

    if (op := table.pop("op")) == "one_of":
        weights = [step.pop("weight", 1) for step in table["of"]]
        return steps.OneOf(map(of_table, table.pop("of")), weights, **table)
    return BY_OP[op](**{key + "_" * (key == "from"): value_of(it) for key, it in table.items()})


@pytest.mark.parametrize("name", ["nnunet", "scroll_ct", "satellite"])
def test_the_classes_can_say_each_ready_recipe(name):
    recipe = tomllib.loads((ROOT / f"crates/voxfeed-ops/recipes/{name}.toml").read_text())
    built = vf.Pipeline(pickle.loads(pickle.dumps(list(map(of_table, recipe["step"])))))
    assert built.to_toml() == getattr(vf.Pipeline, name)().to_toml()
    assert pickle.loads(pickle.dumps(built)).to_toml() == built.to_toml()


def test_steps_take_numpy_values_and_a_keyword_of_python():
    built = vf.Pipeline([steps.GaussianBlur(np.array([1, 2, 3]), p=np.float32(0.5))], fusion="off")
    built = built.then(steps.ReplaceLabel(from_=[1], to=(np.int64(2),)))
    recipe = """
        fusion = "off"
        step = [{ op = "gaussian_blur", sigma = [1, 2, 3], p = 0.5 },
                { op = "replace_label", from = [1], to = [2] }]"""
    assert built.to_toml() == vf.Pipeline.from_toml(recipe).to_toml()


def test_a_pipeline_transforms_arrays_together_and_leaves_them_unchanged():
    ids = np.random.default_rng(5).integers(0, 100, (16, 1, 3, 4, 5))[..., ::-1]
    before, image = ids.copy(), ids.astype(">u2")
    pipeline = vf.Pipeline([steps.Flip("x", p=0.5), steps.BrightnessAdd(0.5)])
    out = pipeline({"image": image, "ink": ids}, seed=1, roles={"ink": "label"})
    assert (out["image"].dtype, out["ink"].dtype) == (np.float32, np.int64)
    assert np.array_equal(out["image"], np.asarray(out["ink"]) + 0.5)
    is_flipped = [np.array_equal(a, b[..., ::-1]) for a, b in zip(out["ink"].numpy(), ids)]
    is_kept = [np.array_equal(a, b) for a, b in zip(out["ink"].numpy(), ids)]
    assert any(is_flipped) and any(is_kept) and all(np.logical_xor(is_flipped, is_kept))
    assert np.array_equal(ids, before)

    assert np.array_equal(pipeline(image, seed=1), out["image"])
    assert not np.array_equal(pipeline(image, seed=2), out["image"])
    again = vf.Pipeline([steps.BrightnessAdd(1)])(out["image"])
    assert np.array_equal(again, np.asarray(out["image"]) + 1)


def test_a_pipeline_takes_an_empty_batch_and_missing_voxels():
    pipeline = vf.Pipeline([steps.Normalize("min_max")])
    assert pipeline(np.zeros((0, 1, 2, 2))).shape == (0, 1, 2, 2)
    out = pipeline(np.array([[[[1, np.nan, 3]]]]))
    assert np.array_equal(out.numpy().ravel(), [0, np.nan, 1], equal_nan=True)
