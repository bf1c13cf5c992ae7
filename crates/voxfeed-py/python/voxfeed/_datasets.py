"""The ready datasets."""

from collections.abc import Mapping
from typing import Literal

from . import _native
from ._arguments import Lengths, Numbers, lengths, numbers, signed, whole
from ._collection import Cases, native_cases


class Dataset:
    """Describes samples as crops of volumes. Only a `DataLoader` reads them."""

    _native: _native.Dataset

    def __len__(self) -> int:
        """The number of samples in an epoch, on all ranks together."""
        return self._native.samples


class RandomCrops(Dataset):
    """Boxes at random places in cases, which are new in each epoch.

    Args:
        cases: A `Case`, a list of them or a `Collection`.
        shape: The ZYX or YX shape of a crop. A smaller case is centred in it, between fill values.
        samples: The number of crops in an epoch.
        weights: How often each case is drawn: by its `"size"`, all `"equally"`, or by a number each.
        foreground: The share of crops that lie on a voxel whose label is not 0.
        classes: For each of some ids, the share of crops that lie on a voxel with that label.
        min_valid: The least share of a crop's voxels that are not missing.
        locality: Takes so many crops from each region, to fetch less of data that no cache holds.
    """

    def __init__(
        self,
        cases: Cases,
        shape: Lengths,
        samples: int,
        *,
        weights: Literal["size", "equally"] | Numbers = "size",
        foreground: float | None = None,
        classes: Mapping[int, float] | None = None,
        min_valid: float = 0.0,
        locality: int = 1,
    ) -> None:
        natives = native_cases(cases)
        words = {"size": None, "equally": [1.0] * len(natives)}
        if isinstance(weights, str) and weights not in words:
            raise ValueError(f"weights must be 'size', 'equally' or numbers, not {weights!r}")
        sampling = {
            "weights": words[weights] if isinstance(weights, str) else numbers("weights", weights),
            "foreground": foreground,
            "classes": {signed("a class", id): share for id, share in (classes or {}).items()},
            "min_valid": min_valid,
            "locality": whole("locality", locality, most=2**32 - 1),
        }
        self._native = _native.Dataset.random_crops(
            natives, lengths("shape", shape), whole("samples", samples), sampling
        )


class Grid(Dataset):
    """Tiles that cover cases, for validation. The last tile of an axis ends at the edge.

    Args:
        cases: A `Case`, a list of them or a `Collection`.
        shape: The ZYX or YX shape of a tile.
        overlap: How many voxels neighbours share at least, along each axis. The default is none.
    """

    def __init__(self, cases: Cases, shape: Lengths, overlap: Lengths | None = None) -> None:
        sides = lengths("shape", shape)
        shared = [0] * len(sides) if overlap is None else lengths("overlap", overlap)
        self._native = _native.Dataset.grid(native_cases(cases), sides, shared)


class WholeImages(Dataset):
    """One sample for each case, which is all of it in a common shape, as for classification.

    Args:
        cases: A `Case`, a list of them or a `Collection`.
        shape: The common ZYX or YX shape.
        fit: `"stretch"` resizes each axis, `"contain"` resizes all by one factor and pads the rest,
            and `"pad"` only pads.
    """

    def __init__(
        self, cases: Cases, shape: Lengths, fit: Literal["stretch", "contain", "pad"]
    ) -> None:
        sides = lengths("shape", shape)
        self._native = _native.Dataset.whole_images(native_cases(cases), sides, fit)
