"""Arrays on a device, which come from other frameworks and go to them by DLPack."""

import sys
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native

CPU, CUDA = 1, 2
LEGACY_DEFAULT_STREAM = 1


class Array:
    """An array of a batch: `[N, C, Z, Y, X]`, or `[N, C, Y, X]`.

    `from_dlpack` of PyTorch, JAX, CuPy or NumPy takes it without a copy. The voxels are ready on any
    stream, and may be changed in place. Their memory is reused only once the tensor is gone and
    the GPU has finished all kernels that were queued until then.
    """

    def __init__(self, native: _native.Array) -> None:
        self._native = native

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return tuple(self._native.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the voxels. Images are `float32`."""
        return np.dtype(self._native.dtype)

    @property
    def device(self) -> str:
        """Where the voxels are: `"cpu"` or `"cuda:N"`."""
        return device_of(self)

    def numpy(self) -> NDArray[Any]:
        """The voxels on the host. That is a copy only if they are on a GPU."""
        if self.device == "cpu":
            return np.from_dlpack(self)
        return np.frombuffer(self._native.download(), self.dtype).reshape(self.shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if self.device != "cpu":
            raise TypeError(
                f"the array is on {self.device}; use from_dlpack, or numpy() to copy it"
            )
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._native.dlpack_device

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        source = self._native
        if dl_device is not None and tuple(dl_device) != source.dlpack_device:
            if dl_device[0] != CPU or copy is False:
                raise BufferError(
                    f"the array is on {self.device}, and moves only as a copy to the CPU"
                )
            source = copy_of(self.numpy(), "cpu")
        elif copy:
            source = copy_of(self, self.device)
        return source.capsule(max_version is not None and max_version[0] >= 1)

    def __repr__(self) -> str:
        return f"Array(shape={self.shape}, dtype={self.dtype}, device={self.device!r})"


def device_of(tensor: Any) -> str:
    if not hasattr(tensor, "__dlpack_device__"):
        raise TypeError(f"expected a tensor or an array, not {type(tensor).__name__}")
    kind, index = tensor.__dlpack_device__()
    return f"cuda:{index}" if kind == CUDA else "cpu"


def copy_of(tensor: Any, device: str, *, as_float32: bool = False) -> _native.Array:
    """A copy of any framework's tensor, since kernels can only use memory of their own."""
    stream = None if device_of(tensor) == "cpu" else LEGACY_DEFAULT_STREAM
    tensor = in_c_order(tensor, as_float32)
    # PyTorch exports only from its current GPU.
    with sys.modules["torch"].cuda.device_of(tensor) if is_torch(tensor) else nullcontext():
        try:
            capsule = tensor.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:
            # DLPack prescribes this for producers that are older than its version 1.
            capsule = tensor.__dlpack__(stream=stream)
    return _native.take_array(capsule, device)


def is_torch(tensor: Any) -> bool:
    return "torch" in sys.modules and isinstance(tensor, sys.modules["torch"].Tensor)


def in_c_order(tensor: Any, as_float32: bool) -> Any:
    """The tensor's own framework does this, on the tensor's device."""
    if is_torch(tensor):
        return (tensor.detach().float() if as_float32 else tensor.detach()).contiguous()
    if isinstance(tensor, np.ndarray):
        dtype = np.float32 if as_float32 else tensor.dtype.newbyteorder("=")
        # NumPy before 2.1 exports no read-only array.
        return np.require(tensor, dtype, ["C", "A", "W"])
    if as_float32 and hasattr(tensor, "astype"):
        tensor = tensor.astype("float32", copy=False)
    # CuPy's arrays have flags, and JAX's are always in C order.
    is_strided = hasattr(tensor, "flags") and not tensor.flags.c_contiguous
    return tensor.copy(order="C") if is_strided else tensor
