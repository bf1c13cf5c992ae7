"""Normalisation as a case is read."""

import math
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from . import _native


class Intensities:
    """How `normalized` changes the values of a case's image, channel by channel.

    `CollectionStatistics` gives further ways, such as nnU-Net's for CT.
    """

    def __init__(self, native: _native.Intensities) -> None:
        self._native = native

    @classmethod
    def by_case(cls, *, nonzero: bool = False) -> Self:
        """The z-score by the whole case's mean and deviation, as is usual for MRI.

        With `nonzero`, only voxels that are not 0 count, and the others stay 0.
        """
        return cls(_native.Intensities.by_case(nonzero))

    @classmethod
    def fixed(
        cls,
        mean: ArrayLike,
        std: ArrayLike,
        *,
        low: ArrayLike = -math.inf,
        high: ArrayLike = math.inf,
    ) -> Self:
        """`(clamp(x, low, high) - mean) / std`. For several channels, give lists."""
        channels = zip(*np.broadcast_arrays(*map(np.ravel, (low, high, mean, std))))
        return cls(_native.Intensities.fixed([(c[:2], c[2], c[3]) for c in channels]))
