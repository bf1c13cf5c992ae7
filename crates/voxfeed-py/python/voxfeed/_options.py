"""How files are opened."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypedDict

from . import _native
from ._arguments import Path, lengths, optional, whole


class OpenOptions(TypedDict, total=False):
    """The keywords by which `Volume` and `Collection` choose a part of a file, and reach a URL."""

    level: int
    """The level of the pyramid. The default is 0, the finest."""
    time: int | None
    """The time point. The default is the first."""
    series: int | None
    """One of a file's separate images. The default is the first."""
    channels: Sequence[int] | None
    """The channels to take, in this order. The default is all."""
    channels_at: int | None
    """The stored axis that holds channels, counted from 0, in a Zarr, N5, HDF5 or NumPy array."""
    fourth_axis: Literal["channels", "time"] | None
    """What the fourth axis of a NIfTI, NRRD, MetaImage or MRC file holds."""
    stored: bool
    """Gives the stored numbers, without the file's scale and offset."""
    strided_levels: bool
    """Says that the pyramid has every n-th voxel, and not means."""
    storage: Mapping[str, str]
    """Settings of a cloud, such as `endpoint`, `region` or `access_key_id`."""
    disk_cache: Path | None
    """A folder that keeps the chunks of a URL for later runs."""
    disk_cache_bytes: int
    """The most that `disk_cache` holds. The default is 10 GiB."""
    immutable: bool
    """Promises that the URL's files never change, so that `disk_cache` need not ask."""
    forbidden_is_absent: bool
    """Takes status 403 for an absent chunk, as buckets that cannot be listed answer."""
    instance_credentials: bool
    """Without other credentials, asks the cloud's instance-metadata service."""


def native_options(options: OpenOptions) -> _native.OpenOptions:
    known = OpenOptions.__annotations__
    if unknown := options.keys() - known:
        raise TypeError(f"there is no option {min(unknown)!r}, only {', '.join(known)}")
    channels = options.get("channels")
    keywords: dict[str, Any] = {
        name: bool(options.get(name)) for name in known if known[name] is bool
    }
    keywords |= {
        "level": whole("level", options.get("level", 0)),
        "time": optional("time", options.get("time")),
        "series": optional("series", options.get("series")),
        "channels": None if channels is None else lengths("channels", channels),
        "channels_at": optional("channels_at", options.get("channels_at")),
        "fourth_axis": options.get("fourth_axis"),
        "storage": dict(options.get("storage", {})),
        "disk_cache": options.get("disk_cache"),
        "disk_cache_bytes": whole("disk_cache_bytes", options.get("disk_cache_bytes", 10 << 30)),
    }
    return _native.OpenOptions(keywords)
