"""Many cases."""

import os
from collections.abc import Iterable, Iterator
from typing import Literal, Self, TypeAlias, Unpack, overload

from . import _native
from ._arguments import Numbers, Path, instance, listed, numbers, signed, whole
from ._case import Case
from ._intensities import Intensities
from ._options import OpenOptions, native_options
from ._wrapper import Wrapper


class Collection(Wrapper[_native.Collection]):
    """Named cases in a fixed order, such as a folder of scans with their labels.

    Opening reads only metadata. A collection never changes: its methods give new collections.

    Args:
        images: A pattern such as `"images/*.nii.gz"`, on disk or in a bucket. Or a CSV with the
            columns `image` and `label`, or a `dataset.json` of nnU-Net or the Decathlon.
        labels: A pattern whose files are paired with the images by name.
        masks: Another such pattern.
        nodata: The images' voxels of this value count as missing.
        fill_id: The id that labels have in padding and missing voxels.
        rgb: Gives every image three channels, so that grey and colour photos can share a batch.
        stack_channels: Whether files such as `a_0000` and `a_0001` are the channels of one case.
        labels_follow: Which pixels of a photo with an EXIF orientation the labels follow.
        split: Another list of a `dataset.json` than `"training"`.
        options: See `OpenOptions`.
    """

    def __init__(
        self,
        images: Path,
        labels: Path | None = None,
        masks: Path | None = None,
        *,
        nodata: float | None = None,
        fill_id: int | None = None,
        rgb: bool = False,
        stack_channels: bool = True,
        labels_follow: Literal["stored", "shown"] | None = None,
        split: str | None = None,
        **options: Unpack[OpenOptions],
    ) -> None:
        keywords = {
            "images": os.fspath(images),
            "labels": labels,
            "masks": masks,
            "nodata": None if nodata is None else str(nodata),
            "fill_id": None if fill_id is None else signed("fill_id", fill_id),
            "rgb": rgb,
            "stack_channels": stack_channels,
            "labels_follow": labels_follow,
            "split": split,
        }
        self._native = _native.Collection(keywords, native_options(options))

    @property
    def names(self) -> list[str]:
        """Each case's name: the part of its image's path that tells it from the others."""
        return self._native.names()

    def column(self, heading: str) -> list[str]:
        """Each case's text in a column of the table. Every collection has the column `folder`."""
        return self._native.column(heading)

    def fold(self, k: int, of: int, *, by: str | None = None) -> tuple[Self, Self]:
        """The cases outside fold `k` of `of` for training, and those in it for validation.

        The folds depend only on the names. Cases that agree in the column `by` stay in one fold.
        """
        training, validation = self._native.fold(whole("k", k), whole("of", of), by)
        return self._of(training), self._of(validation)

    def with_spacing(self, spacing: Numbers) -> Self:
        """Gives each case voxels of this ZYX or YX size, as `Case.with_spacing` does."""
        return self._of(self._native.with_spacing(numbers("spacing", spacing)))

    def oriented(self, orientation: str) -> Self:
        """Flips and swaps each case's axes, as `Case.oriented` does."""
        return self._of(self._native.oriented(orientation))

    def normalized(self, intensities: Intensities) -> Self:
        """Normalises each case's image, as `Case.normalized` does."""
        native = instance("intensities", intensities, Intensities)._native
        return self._of(self._native.normalized(native))

    def __len__(self) -> int:
        return len(self._native)

    @overload
    def __getitem__(self, number: int) -> Case: ...

    @overload
    def __getitem__(self, number: slice) -> list[Case]: ...

    def __getitem__(self, number: int | slice) -> Case | list[Case]:
        if isinstance(number, slice):
            return [self[each] for each in range(len(self))[number]]
        if not -len(self) <= signed("a case's number", number) < len(self):
            raise IndexError(f"there is no case {number} among {len(self)}")
        return Case._of(self._native.case(number % len(self)))

    def __iter__(self) -> Iterator[Case]:
        return (self[number] for number in range(len(self)))

    def __repr__(self) -> str:
        return f"Collection({len(self)} cases)"


Cases: TypeAlias = Case | Iterable[Case]


def native_cases(cases: Cases) -> list[_native.Case]:
    if isinstance(cases, Collection):
        cases._native.check_alike()
    each = [cases] if isinstance(cases, Case) else listed("cases", cases)
    return [instance("each case", case, Case)._native for case in each]
