"""NumPy's indexing, for an array that can only be read in boxes."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Indices: TypeAlias = NDArray[np.intp]
ReadBox: TypeAlias = Callable[[list[int], list[int]], NDArray[Any]]

# A larger box is read in pieces, so that a slice with steps needs little more memory than its result.
PIECE_VOXELS = 1 << 24


def split_key(key: Any, shape: Sequence[int]) -> tuple[list[Indices], tuple[Any, ...]]:
    """The rising indices that `key` needs of each axis, and the key for an array of just those."""
    parts = [
        part if part is None or part is ... or isinstance(part, slice) else np.asarray(part)
        for part in (key if isinstance(key, tuple) else (key,))
    ]
    indexed = sum(map(axes_indexed_by, parts))
    if indexed > len(shape):
        raise IndexError(f"{indexed} indices are too many for a volume of {len(shape)} axes")
    if sum(part is ... for part in parts) > 1:
        raise IndexError("an index can only have a single ellipsis")

    needed: list[Indices] = []
    rest: list[Any] = []
    for part in parts:
        axis = len(needed)
        if part is None:
            rest.append(part)
        elif part is ...:
            needed += map(np.arange, shape[axis : axis + len(shape) - indexed])
            rest.append(part)
        elif isinstance(part, slice):
            taken = range(shape[axis])[part]
            direction = 1 if taken.step > 0 else -1
            needed.append(np.arange(taken.start, taken.stop, taken.step)[::direction])
            rest.append(slice(None, None, direction))
        else:
            for indices in integer_indices(part, shape, axis):
                unique, positions = np.unique(indices, return_inverse=True)
                needed.append(unique)
                rest.append(positions.reshape(indices.shape) if indices.ndim else 0)
    return needed + [np.arange(length) for length in shape[len(needed) :]], tuple(rest)


def axes_indexed_by(part: Any) -> int:
    if part is None or part is ...:
        return 0
    return part.ndim if isinstance(part, np.ndarray) and part.dtype == bool else 1


def integer_indices(part: NDArray[Any], shape: Sequence[int], axis: int) -> Sequence[Indices]:
    """What an integer, an array of them or a mask selects on each axis that it covers."""
    if part.dtype == bool and part.ndim:
        if part.shape != tuple(shape[axis : axis + part.ndim]):
            raise IndexError(f"a mask of {part.shape} does not fit {tuple(shape)} at axis {axis}")
        return part.nonzero()
    if part.size and part.dtype.kind not in "iu":
        raise IndexError(
            f"a volume takes integers, slices, `...`, None and masks, not {part.dtype}"
        )
    length = shape[axis]
    if (outside := part[(part < -length) | (part >= length)]).size:
        raise IndexError(f"index {outside[0]} is out of bounds for axis {axis} with size {length}")
    return [np.asarray(part.astype(np.intp) % length)]


def gather(
    read_box: ReadBox, needed: list[Indices], chunks: Sequence[int], dtype: np.dtype[Any]
) -> NDArray[Any]:
    """The voxels at all combinations of the `needed` indices."""
    shape = [len(indices) for indices in needed]
    if 0 < math.prod(shape) <= PIECE_VOXELS and shape == spans_of(needed):
        return read_box([int(indices[0]) for indices in needed], shape)
    out = np.empty(shape, dtype)
    if out.size:
        fill(out, read_box, needed, chunks)
    return out


def spans_of(needed: list[Indices]) -> list[int]:
    return [int(indices[-1] - indices[0]) + 1 for indices in needed]


def fill(
    out: NDArray[Any], read_box: ReadBox, needed: list[Indices], chunks: Sequence[int]
) -> None:
    spans = spans_of(needed)
    if math.prod(spans) <= PIECE_VOXELS:
        box = read_box([int(indices[0]) for indices in needed], spans)
        for axis, indices in enumerate(needed):
            if len(indices) < spans[axis]:
                box = box.take(indices - indices[0], axis)
        out[...] = box
        return
    # Cutting between chunks decodes each only once.
    axis = max(range(len(spans)), key=lambda axis: (spans[axis] - 1) / chunks[axis])
    indices, chunk = needed[axis], chunks[axis]
    middle = indices[0] + spans[axis] // 2
    border = round(middle / chunk) * chunk
    cut = int(indices.searchsorted(border if indices[0] < border <= indices[-1] else middle))
    for half in (slice(cut), slice(cut, None)):
        own = [*needed[:axis], indices[half], *needed[axis + 1 :]]
        fill(out[(slice(None),) * axis + (half,)], read_box, own, chunks)
