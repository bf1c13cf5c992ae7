"""Checks of arguments, so that an error names the argument and has the usual type."""

import operator
import os
from collections.abc import Iterable, Sequence
from typing import Any, Literal, SupportsIndex, TypeAlias, TypeVar

from numpy.typing import NDArray

Path: TypeAlias = str | os.PathLike[str]
Lengths: TypeAlias = Sequence[int] | NDArray[Any]
Numbers: TypeAlias = Sequence[float] | NDArray[Any]
Role: TypeAlias = Literal[
    "image", "label", "mask", "scalar_field", "vector_field", "normal_field", "points", "auxiliary"
]
T = TypeVar("T")


def whole(name: str, value: SupportsIndex, least: int = 0, most: int = 2**64 - 1) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise TypeError(f"{name} must be a whole number, not {value!r}") from None
    if number < least:
        raise ValueError(f"{name} must be at least {least}, not {number}")
    if number > most:
        raise ValueError(f"{name} must be at most {most}, not {number}")
    return number


def signed(name: str, value: SupportsIndex) -> int:
    return whole(name, value, -(2**63), 2**63 - 1)


def optional(name: str, value: SupportsIndex | None) -> int | None:
    return None if value is None else whole(name, value)


def listed(name: str, values: Iterable[T]) -> list[T]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        raise TypeError(f"{name} must be a list or a tuple, not {values!r}")
    return list(values)


def lengths(name: str, values: Iterable[SupportsIndex]) -> list[int]:
    return [whole(f"each entry of {name}", value) for value in listed(name, values)]


def numbers(name: str, values: Iterable[float]) -> list[float]:
    return [float(value) for value in listed(name, values)]


def instance(name: str, value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"{name} must be a voxfeed.{kind.__name__}, not {type(value).__name__}")
    return value


def role_of(name: str, given: Role | None) -> str:
    """No role is guessed, since ids that are taken for an image would be blended."""
    if given is None and name not in ("image", "label", "mask"):
        raise ValueError(f"the array {name!r} needs a role, such as 'image' or 'label'")
    return name if given is None else given.strip().lower()
