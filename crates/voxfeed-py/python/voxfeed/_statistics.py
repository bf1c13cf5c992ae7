"""What normalising and resampling a collection needs to know of it."""

import json
from dataclasses import dataclass
from typing import Self

from . import _native
from ._arguments import Path
from ._collection import Cases, native_cases
from ._intensities import Intensities
from ._launch import find_device


@dataclass(frozen=True)
class ChannelStatistics:
    """The statistics of one channel, over the voxels of all cases that are not missing."""

    voxels: int
    mean: float
    std: float
    min: float
    max: float
    percentiles: dict[float, float]
    """By their percents: 0.5, 1, 5, 25, 50, 75, 95, 99 and 99.5."""


class CollectionStatistics:
    """The values, spacings and shapes of many cases. `of` measures them."""

    cases: int
    """The number of cases."""
    channels: list[ChannelStatistics]
    """The statistics of each channel of the images."""
    unit: str | None
    """The unit of the median spacing."""
    median_shape: tuple[float, ...]
    """The median ZYX or YX shape in the standard orientation."""

    def __init__(self, native: _native.Statistics) -> None:
        self._native, fields = native, json.loads(native.json())
        for channel in fields["channels"]:
            channel["percentiles"] = {float(at): it for at, it in channel["percentiles"].items()}
        self.cases, self.unit = fields["cases"], fields["unit"]
        self.channels = [ChannelStatistics(**channel) for channel in fields["channels"]]
        self._spacing: list[float] | None = fields["median_spacing"]
        self.median_shape = tuple(fields["median_shape"])

    @property
    def median_spacing(self) -> tuple[float, ...]:
        """The median ZYX or YX voxel size in the standard orientation. All cases must have one."""
        if self._spacing is None:
            raise ValueError("not all cases have a voxel size, in units that can be compared")
        return tuple(self._spacing)

    @classmethod
    def of(cls, cases: Cases, *, mask: str | None = None, device: object = "auto") -> Self:
        """Measures the images in one pass, in which each stored voxel counts once.

        With the name of an array as `mask`, such as `"label"`, only voxels count where that is not 0.
        """
        return cls(_native.Statistics.of(native_cases(cases), mask, find_device(device)))

    @classmethod
    def load(cls, path: Path) -> Self:
        """Reads what `save` or `voxfeed stats --json` wrote."""
        return cls(_native.Statistics.load(path))

    def save(self, path: Path) -> None:
        """Writes the statistics as JSON."""
        self._native.save(path)

    def ct_normalization(self) -> Intensities:
        """nnU-Net's normalisation for CT: a clamp to the percentiles 0.5 and 99.5, and a z-score."""
        return Intensities(self._native.ct_normalization())

    def z_score(self) -> Intensities:
        """The z-score of each channel by its mean and deviation."""
        return Intensities(self._native.z_score())

    def __repr__(self) -> str:
        return f"CollectionStatistics({self._native.json()})"
