"""What the public classes have in common."""

from typing import Generic, Self, TypeVar

Native = TypeVar("Native")


class Wrapper(Generic[Native]):
    """The public face of an object of the compiled module."""

    _native: Native

    @classmethod
    def _of(cls, native: Native) -> Self:
        """Wraps an object that exists, without the arguments of the public constructor."""
        wrapper = cls.__new__(cls)
        wrapper._native = native
        return wrapper
