"""The peers of benches/decode. Each run opens the file, and ends with its pixels on the device."""

import ctypes
import os
from importlib.metadata import distribution, version
from importlib.util import find_spec
from typing import Any

import numpy as np
from contest import Array, Contender, serve


def with_gdal(file: str, scene: Array, device: str) -> Contender:
    import rasterio

    with rasterio.Env() as gdal:
        driver = "LIBERTIFF" if "LIBERTIFF" in gdal.drivers() else "GTiff"
    threads = len(os.sched_getaffinity(0))

    def read(out: Array) -> Array:
        with rasterio.open(file, driver=driver, num_threads=threads) as dataset:
            dataset.read(out=out)
        return out

    name, versions = f"GDAL {driver}", {"GDAL": rasterio.__gdal_version__}
    if device == "cpu":
        pixels = np.empty_like(scene)
        return Contender(name, versions, lambda: read(pixels), np.asarray)

    import torch

    pinned = torch.empty(scene.shape, dtype=torch.uint8, pin_memory=True)

    def run() -> Any:
        read(pinned.numpy())
        return pinned.to(device)

    return Contender(name, versions, run, lambda resident: resident.cpu().numpy())


class NvtiffImage(ctypes.Structure):
    _fields_ = (
        ("planes", ctypes.POINTER(ctypes.c_void_p)),
        ("pitches", ctypes.POINTER(ctypes.c_size_t)),
        ("count", ctypes.c_uint32),
    )


def with_nvtiff(file: str, scene: Array, device: str) -> Contender:
    import torch

    package = "nvidia-nvtiff-cu13"
    library = ctypes.CDLL(
        str(distribution(package).locate_file("nvidia/nvtiff/lib/libnvtiff.so.0"))
    )

    def call(function: str, *arguments: Any) -> None:
        if status := library[f"nvtiff{function}"](*arguments):
            raise RuntimeError(f"nvtiff{function} returned {status}")

    torch.cuda.set_device(device)
    channels, height, width = scene.shape
    # nvTIFF only interleaves, and is not charged for the change to planes.
    pixels = torch.empty((height, width, channels), dtype=torch.uint8, device=device)
    plane, pitch = ctypes.c_void_p(pixels.data_ptr()), ctypes.c_size_t(width * channels)
    image = NvtiffImage(ctypes.pointer(plane), ctypes.pointer(pitch), 1)
    decoder, parameters, tiff = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
    call("DecoderCreateSimple", ctypes.byref(decoder), None)
    call("DecodeParamsCreate", ctypes.byref(parameters))

    def run() -> Any:
        call("StreamOpenFromFile", os.fsencode(file), ctypes.byref(tiff))
        call("Decode", tiff, decoder, parameters, ctypes.byref(image), None)
        torch.cuda.synchronize()
        call("StreamClose", tiff)
        return pixels

    versions = {"nvTIFF": version(package)}
    return Contender("nvTIFF", versions, run, lambda it: it.permute(2, 0, 1).cpu().numpy())


def contender_for(message: dict[str, Any], batch: Array, device: str) -> Contender | None:
    if message["library"] == "GDAL":
        return with_gdal(message["file"], batch[0], device) if find_spec("rasterio") else None
    return None if device == "cpu" else with_nvtiff(message["file"], batch[0], device)


if __name__ == "__main__":
    serve(contender_for)
