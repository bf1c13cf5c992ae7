"""Steps in sequence."""

import random
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Self, overload

from . import _native
from ._arguments import Path, Role, instance, listed, role_of, whole
from ._array import Array, copy_of, device_of
from ._step import Step
from ._wrapper import Wrapper


class Pipeline(Wrapper[_native.Pipeline]):
    """Steps that transform a whole batch on its device, with parameters drawn for each sample.

    Give it to a `DataLoader`, or call it on tensors of your own.

    Args:
        steps: Instances of the classes in `voxfeed.steps`, in order.
        fusion: Which steps share a launch. With `"full"`, a loader also folds leading geometry into
            the read, so a rotated crop has real voxels in its corners.
    """

    def __init__(
        self, steps: Iterable[Step] = (), *, fusion: Literal["full", "within_crop", "off"] = "full"
    ) -> None:
        self._native = extended(_native.Pipeline(fusion), listed("steps", steps))

    @classmethod
    def load(cls, path: Path) -> Self:
        """Reads the recipe in a TOML file."""
        return cls._of(_native.Pipeline.load(path))

    @classmethod
    def from_toml(cls, recipe: str) -> Self:
        """Reads the text of a recipe."""
        return cls._of(_native.Pipeline.from_toml(recipe))

    @classmethod
    def nnunet(cls) -> Self:
        """The default augmentation of nnU-Net v2, for normalised 3D crops."""
        return cls._of(_native.Pipeline.nnunet())

    @classmethod
    def scroll_ct(cls) -> Self:
        """A recipe for raw 3D crops of a scroll. The result is z-scored."""
        return cls._of(_native.Pipeline.scroll_ct())

    @classmethod
    def satellite(cls) -> Self:
        """A recipe for square 2D crops of reflectances from 0 to 1."""
        return cls._of(_native.Pipeline.satellite())

    def then(self, *steps: Step) -> Self:
        """A pipeline that has further steps at its end."""
        return self._of(extended(self._native, steps))

    def to_toml(self) -> str:
        """The recipe that `from_toml` turns into this pipeline."""
        return self._native.to_toml()

    @overload
    def __call__(  # type: ignore[overload-overlap]
        self,
        arrays: Mapping[str, Any],
        *,
        seed: int | None = None,
        roles: Mapping[str, Role] | None = None,
    ) -> dict[str, Array]: ...

    @overload
    def __call__(self, arrays: object, *, seed: int | None = None) -> Array: ...

    def __call__(
        self, arrays: Any, *, seed: int | None = None, roles: Mapping[str, Role] | None = None
    ) -> dict[str, Array] | Array:
        """Transforms a batch of your own, on the device that it is on. The inputs stay unchanged.

        Args:
            arrays: Tensors of PyTorch, JAX, CuPy or NumPy by their names, or one image. Each is
                `[N, C, Z, Y, X]` or `[N, C, Y, X]`. All but labels and masks become `float32`.
            seed: The root of what is drawn. The default comes from Python's `random`.
            roles: What the arrays hold. Those called `image`, `label` or `mask` need none.
        """
        if not isinstance(arrays, Mapping):
            return self({"image": arrays}, seed=seed, roles=roles)["image"]
        roles = roles or {}
        if unknown := roles.keys() - arrays.keys():
            raise ValueError(f"roles names {min(unknown)!r}, which is not among {list(arrays)}")
        devices = [device_of(tensor) for tensor in arrays.values()]
        if len(set(devices)) > 1:
            raise ValueError(f"the arrays must be on one device, not on {devices}")
        inputs = []
        for (name, tensor), device in zip(arrays.items(), devices):
            role = role_of(name, roles.get(name))
            holds_ids = role in ("label", "mask")
            inputs.append((name, role, copy_of(tensor, device, as_float32=not holds_ids)))
        check_alike(inputs)
        root = random.getrandbits(64) if seed is None else whole("seed", seed)
        return {name: Array(array) for name, array in self._native.apply(inputs, root)}

    def __reduce__(self) -> tuple[Any, tuple[str]]:
        return type(self).from_toml, (self.to_toml(),)

    def __repr__(self) -> str:
        return f"Pipeline.from_toml({self.to_toml()!r})"


def check_alike(inputs: list[tuple[str, str, _native.Array]]) -> None:
    shapes = {name: array.shape for name, _, array in inputs}
    if len({shape[0] for shape in shapes.values()}) > 1:
        raise ValueError(f"the arrays differ in their number of samples: {shapes}")
    # Labels of [N, Z, Y, X] would pass for 2D, and not move with their image.
    if (
        len({len(shapes[name]) for name, role, _ in inputs if role not in ("points", "auxiliary")})
        > 1
    ):
        raise ValueError(f"each array needs an axis of channels, as in label[:, None]: {shapes}")


def extended(native: _native.Pipeline, steps: Iterable[Step]) -> _native.Pipeline:
    for step in steps:
        native = native.then(instance("each of the steps", step, Step)._native())
    return native


def native_pipeline(pipeline: Pipeline | None) -> _native.Pipeline:
    return instance("pipeline", Pipeline() if pipeline is None else pipeline, Pipeline)._native
