"""Volumes that are cropped together."""

from collections.abc import Sequence
from typing import Self

from . import _native
from ._arguments import Lengths, Numbers, Role, instance, lengths, listed, numbers, signed
from ._intensities import Intensities
from ._volume import Volume, VolumeLike, native_volume
from ._wrapper import Wrapper


class Case(Wrapper[_native.Case]):
    """Volumes that show the same thing, such as a scan and its labels.

    The image's voxels are the grid. The other volumes are lined up with it through their places in
    the world, or as levels of one pyramid. A case never changes: its methods give new cases.

    Args:
        image: A `Volume`, a path, a URL or a NumPy array. The entries of a list become channels.
        label: Integer ids, which are never blended.
        mask: Integers that say where something holds.
    """

    def __init__(
        self,
        image: VolumeLike | Sequence[VolumeLike],
        label: VolumeLike | None = None,
        mask: VolumeLike | None = None,
    ) -> None:
        images = [image] if isinstance(image, str) or not isinstance(image, Sequence) else image
        if not images:
            raise ValueError("a case needs an image")
        native = _native.Case("image", native_volume(images[0]))
        for channels in images[1:]:
            native = native.with_channels(native_volume(channels))
        for name, volume in [("label", label), ("mask", mask)]:
            if volume is not None:
                native = native.with_array(name, name, native_volume(volume))
        self._native = native

    @property
    def shape(self) -> tuple[int, ...]:
        """The ZYX or YX shape of the grid, or of the case's region."""
        return tuple(self._native.shape)

    @property
    def voxel_size(self) -> tuple[float, ...] | None:
        """The ZYX or YX size of the grid's voxels in the case's `unit`, if it is known."""
        size = self._native.voxel_size
        return None if size is None else tuple(size)

    @property
    def unit(self) -> str | None:
        """The unit of the voxel size. It is `"mm"` for a patient's scan."""
        return self._native.unit

    def volumes(self, name: str = "image") -> list[Volume]:
        """The volumes whose channels make up the array called `name`, as they are stored."""
        return [Volume._of(volume) for volume in self._native.volumes_of(name)]

    def with_array(self, name: str, volume: VolumeLike, role: Role) -> Self:
        """Adds an array of another name. Its `role` decides what each step does to it."""
        return self._of(self._native.with_array(name, role, native_volume(volume)))

    def with_spacing(self, spacing: Numbers) -> Self:
        """Gives the grid voxels of this ZYX or YX size. Crops are resampled as they are read.

        Unless the case was `oriented` before, it also gets the standard orientation.
        """
        return self._of(self._native.with_spacing(numbers("spacing", spacing)))

    def oriented(self, orientation: str) -> Self:
        """Flips and swaps the axes: `"standard"`, `"stored"`, or letters such as `"RAS"`."""
        return self._of(self._native.oriented(orientation))

    def normalized(self, intensities: Intensities) -> Self:
        """Normalises the image as it is read, before it is resampled or augmented."""
        native = instance("intensities", intensities, Intensities)._native
        return self._of(self._native.normalized(native))

    def region(self, origin: Lengths, shape: Lengths) -> Self:
        """Keeps crops within a box of the grid. Nothing beyond the box is ever read."""
        start = [signed("each entry of origin", index) for index in listed("origin", origin)]
        return self._of(self._native.region(start, lengths("shape", shape)))

    def __repr__(self) -> str:
        return f"Case({self.volumes()[0]!r}, shape={self.shape})"
