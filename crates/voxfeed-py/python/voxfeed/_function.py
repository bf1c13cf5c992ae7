"""Datasets that are written in Python."""

import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import _native
from ._arguments import Lengths, Numbers, Role, instance, lengths, listed, numbers, role_of, whole
from ._datasets import Dataset
from ._volume import Volume


class Crop:
    """A request for a box of all channels of a volume. Making one reads nothing.

    Args:
        volume: What is read. Beyond its edge lies its fill value.
        origin: The ZYX or YX position of the first voxel, in the volume's voxels.
        shape: The ZYX or YX shape.
        axes: A step in the volume for each axis of the crop, to turn or scale it. Voxel `[k, j, i]`
            is then the volume at `origin + k * axes[0] + j * axes[1] + i * axes[2]`.
        interpolation: How an image is read between voxels. Labels always take the nearest.
        role: What the crop holds. Crops called `image`, `label` or `mask` need none.
    """

    def __init__(
        self,
        volume: Volume,
        origin: Numbers,
        shape: Lengths,
        *,
        axes: Sequence[Numbers] | NDArray[Any] | None = None,
        interpolation: Literal["linear", "nearest"] = "linear",
        role: Role | None = None,
    ) -> None:
        self._role = role
        self._native = _native.Crop(
            instance("volume", volume, Volume)._native,
            numbers("origin", origin),
            lengths("shape", shape),
            None if axes is None else [numbers("an axis", axis) for axis in listed("axes", axes)],
            interpolation,
        )


Describe: TypeAlias = Callable[[int, np.random.Generator], Mapping[str, object]]


class FunctionDataset(Dataset):
    """A dataset of your own: a function from an index and a generator to a dict of crops.

    The function only says where to crop, and the loader does the reading. Entries that are no `Crop`
    come back as the batch's `data`. Take all randomness from the generator, which depends only on
    the loader's seed, the epoch and the index. Then a run can be repeated and resumed.

    The function runs on one thread of its own, ahead of the training loop and in no fixed order.

    Args:
        function: Describes one sample, as in `{"image": Crop(scan, origin, (64, 64, 64))}`.
        samples: The number of samples in an epoch.
    """

    def __init__(self, function: Describe, samples: int) -> None:
        if not callable(function):
            raise TypeError(f"expected a function, not {type(function).__name__}")
        self._function = function
        self._native, requests = _native.Dataset.of_function(whole("samples", samples))
        # The function may be a method of the loader's owner, which the thread must not keep alive.
        arguments = (weakref.ref(self), requests)
        threading.Thread(target=serve, args=arguments, name="voxfeed-dataset", daemon=True).start()


def serve(dataset: weakref.ref[FunctionDataset], requests: _native.Requests) -> None:
    while request := requests.take():
        try:
            answer(request, dataset())
        except BaseException as error:  # noqa: BLE001 (the loader raises it again)
            error.add_note(f"in sample {request.index} of the dataset")
            request.fail(error)


def answer(request: _native.Request, dataset: FunctionDataset | None) -> None:
    if dataset is None:
        return
    sample = dataset._function(request.index, np.random.default_rng(request.seed))
    if not isinstance(sample, Mapping):
        raise TypeError(f"a sample must be a dict of crops, not {type(sample).__name__}")
    crops = {name: crop for name, crop in sample.items() if isinstance(crop, Crop)}
    if not crops:
        raise TypeError(f"a sample needs a voxfeed.Crop, and none is among {list(sample)}")
    request.answer(
        [(name, role_of(name, crop._role), crop._native) for name, crop in crops.items()],
        {name: value for name, value in sample.items() if name not in crops},
    )
