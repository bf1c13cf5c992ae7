"""What a loader delivers."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from . import _native
from ._array import Array


class Place(NamedTuple):
    """Where a crop was taken."""

    case: int
    """The number of the crop's case in the dataset."""
    origin: tuple[int, int, int]
    """The crop's first voxel on the case's grid, as ZYX. In 2D, Z is 0."""


class Batch(Mapping[str, Array]):
    """The arrays of several samples, by name: `torch.from_dlpack(batch["image"])`."""

    indices: list[int]
    """Each sample's index in the dataset."""
    data: list[Any]
    """Each sample's `Place`. For a `FunctionDataset`, a dict of all that was no crop."""
    padding: int
    """How many of the last samples only fill the batch up, under `tail="pad"`."""

    def __init__(self, parts: "_native._Batch") -> None:
        self._arrays = {name: Array(array) for name, array in parts["arrays"]}
        self.indices, self.padding = parts["indices"], parts["padding"]
        self.data = [Place(*data) if isinstance(data, tuple) else data for data in parts["data"]]

    def __getitem__(self, name: str) -> Array:
        try:
            return self._arrays[name]
        except KeyError:
            raise KeyError(f"the batch has no array {name!r}, only {list(self)}") from None

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)

    def __repr__(self) -> str:
        return f"Batch({self._arrays})"
