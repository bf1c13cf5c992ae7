"""Where CUDA kernels find libdevice, the one file that they need of the CUDA toolkit."""

import os
import sys
from pathlib import Path

# Where CubeCL looks unless CUDA_PATH is set.
TOOLKITS = ["/usr/local/cuda", "/opt/cuda", "/usr/lib/cuda", "/usr"]


def has_libdevice(root: str | Path) -> bool:
    return os.path.isfile(os.path.join(root, "nvvm/libdevice/libdevice.10.bc"))


def announce() -> None:
    """Points CubeCL to the package nvidia-nvvm, if it would find no libdevice otherwise."""
    named = os.environ.get("CUDA_PATH")
    if any(map(has_libdevice, TOOLKITS if named is None else [named])):
        return
    packages = (Path(folder, "nvidia/cu13").absolute() for folder in sys.path)
    if root := next(filter(has_libdevice, packages), None):
        # This leaves `os.environ` alone, where CuPy and PyTorch look for a whole toolkit.
        os.putenv("CUDA_PATH", root)
