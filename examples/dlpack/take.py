"""Takes an image from voxfeed into PyTorch, or on the CPU into NumPy, and saves it.

cargo build --release --example dlpack
python take.py target/release/examples/libdlpack.so scene.tif cuda scene.npy
"""

import ctypes
import os
import sys
from typing import Any

import numpy as np

# A capsule keeps the pointer to its name.
CAPSULE_NAME = b"dltensor_versioned"
DLPACK_DEVICES = {"cpu": (1, 0), "cuda": (2, 0)}


class Scene:
    """What `from_dlpack` takes. The image is ready on any stream, so no option matters."""

    def __init__(self, library: str, path: str, device: str) -> None:
        self.library, self.path, self.device = ctypes.CDLL(library), path, device

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_DEVICES[self.device]

    def __dlpack__(self, **_options: Any) -> Any:
        read, wrap = self.library.read_scene, ctypes.pythonapi.PyCapsule_New
        read.restype, wrap.restype = ctypes.c_void_p, ctypes.py_object
        if not (tensor := read(os.fsencode(self.path), self.device.encode())):
            raise OSError(f"cannot read {self.path}")
        return wrap(ctypes.c_void_p(tensor), CAPSULE_NAME, None)


def main(library: str, path: str, device: str, output: str) -> None:
    scene = Scene(library, path, device)
    if device == "cpu":
        np.save(output, np.from_dlpack(scene))
    else:
        import torch

        tensor = torch.from_dlpack(scene)
        print(f"{tuple(tensor.shape)} of {tensor.dtype} on {tensor.device}")
        np.save(output, tensor.cpu().numpy())


if __name__ == "__main__":
    main(*sys.argv[1:])
