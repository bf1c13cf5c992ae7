"""Volumes in files, at URLs and in memory."""

import functools
import math
import os
from typing import Any, TypeAlias, Unpack

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native, _slicing
from ._arguments import Numbers, Path, numbers, signed
from ._options import OpenOptions, native_options
from ._wrapper import Wrapper


class Volume(Wrapper[_native.Volume]):
    """A 2D or 3D array, with or without channels, that is read on demand.

    Its axes are channel-first and ZYX, whatever the file's order. It slices like a NumPy array, and
    reads only the chunks that a slice touches: `volume[100, ::2, -64:]`.

    Args:
        source: A path or URL of Zarr, N5, HDF5, TIFF, NIfTI, NRRD, MetaImage, MRC, `.npy`, PNG or
            JPEG. Or a NumPy array, which is copied; two, three and four axes mean YX, ZYX and
            CZYX, unless `channels_at` is given.
        nodata: Voxels of this value count as missing. This replaces the file's own nodata.
        fill_id: The id that labels have in padding and missing voxels, such as -1.
        voxel_size: The ZYX or YX size of a voxel. This replaces the file's own place.
        options: See `OpenOptions`.
    """

    def __init__(
        self,
        source: Path | NDArray[Any],
        *,
        nodata: float | None = None,
        fill_id: int | None = None,
        voxel_size: Numbers | None = None,
        **options: Unpack[OpenOptions],
    ) -> None:
        declared: dict[str, Any] = {"nodata": nodata, "fill_id": fill_id, "voxel_size": voxel_size}
        if isinstance(source, np.ndarray):
            native = in_memory(source, options)
        elif isinstance(source, str | os.PathLike):
            native = _native.Volume.open(source, native_options(options))
            name = source if "://" in os.fspath(source) else os.path.join(os.getcwd(), source)
            self._reopen = functools.partial(Volume, name, **declared, **options)
        else:
            kind = type(source).__name__
            raise TypeError(f"a volume comes from a path, a URL or a NumPy array, not from {kind}")
        self._native = native.declared(
            None if nodata is None else str(nodata),
            None if fill_id is None else signed("fill_id", fill_id),
            None if voxel_size is None else numbers("voxel_size", voxel_size),
        )

    @functools.cached_property
    def _description(self) -> "_native._Description":
        return self._native.describe()

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each of the `axes`."""
        return tuple(self._description["shape"])

    @property
    def axes(self) -> str:
        """A letter for each axis: `"yx"`, `"cyx"`, `"zyx"` or `"czyx"`."""
        return self._description["axes"]

    @property
    def dtype(self) -> np.dtype[Any]:
        """The stored type, or `float32` if the file has a scale or an offset for its values."""
        return np.dtype(self._description["dtype"])

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of voxels in all channels."""
        return math.prod(self.shape)

    @property
    def chunks(self) -> tuple[int, ...]:
        """The shape of the pieces in which the volume is stored."""
        return tuple(self._description["chunks"])

    @property
    def levels(self) -> int:
        """The number of levels in the volume's pyramid."""
        return self._description["levels"]

    @property
    def nodata(self) -> float | None:
        """The value that missing voxels have in a slice, if there is one."""
        return self._description["nodata"]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> Any:
        needed, rest = _slicing.split_key(key, self.shape)
        voxels = _slicing.gather(self._read_box, needed, self.chunks, self.dtype)[rest]
        # PyTorch takes no array with negative strides.
        return voxels.copy() if any(stride < 0 for stride in voxels.strides) else voxels

    def _read_box(self, origin: list[int], shape: list[int]) -> NDArray[Any]:
        starts, sides = dict(zip(self.axes, origin)), dict(zip(self.axes, shape))
        voxels = self._native.read(
            [starts.get(axis, 0) for axis in "czyx"], [sides.get(axis, 1) for axis in "czyx"]
        )
        return np.frombuffer(voxels, self.dtype).reshape(shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a volume becomes an array only as a copy")
        return np.asarray(self[...], dtype)

    def __reduce__(self) -> tuple[Any, tuple[()]]:
        if not hasattr(self, "_reopen"):
            raise TypeError("only a volume that was opened by its path or URL can be pickled")
        return self._reopen, ()

    def __repr__(self) -> str:
        return f"Volume({self._description['location']!r}, shape={self.shape}, dtype={self.dtype})"


VolumeLike: TypeAlias = Volume | Path | NDArray[Any]


def native_volume(volume: VolumeLike) -> _native.Volume:
    return (volume if isinstance(volume, Volume) else Volume(volume))._native


def in_memory(array: NDArray[Any], options: OpenOptions) -> _native.Volume:
    if others := options.keys() - {"channels_at"}:
        raise TypeError(f"a NumPy array takes no option {min(others)!r}")
    if np.ma.is_masked(array):
        raise TypeError("fill a masked array with some value, and give that as nodata")
    if (channels_at := options.get("channels_at")) is not None:
        array = np.moveaxis(array, channels_at, 0)
    # A copy, since caches would not notice a change of the array.
    voxels = array.astype(array.dtype.newbyteorder("="), copy=False).tobytes()
    return _native.Volume.of_bytes(voxels, array.shape, array.dtype.name, channels_at is not None)
