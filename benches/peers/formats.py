"""The peers of benches/formats. Each writes its own file, and each run opens that file anew."""

import json
import sys
import time
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import hdf5plugin
import mrcfile
import nibabel
import numpy as np
import SimpleITK as sitk
import tensorstore
import zarr
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

Array = NDArray[Any]
Box = tuple[slice, ...]
FOLDER, IS_TINY = Path(sys.argv[1]), sys.argv[2] == "tiny"
CHUNK = (64, 64, 64)


class Format(NamedTuple):
    file: str
    library: str
    write: Callable[[str], Any]
    read: Callable[[str, Box], Array]


def texture(shape: tuple[int, ...], noise: float) -> Array:
    """Smooth shapes of about unit size, with noise."""
    rng = np.random.default_rng(0)
    coarse = rng.standard_normal([side // 16 + 1 for side in shape], "f4")
    smooth = ndimage.zoom(coarse, 16, order=1)[tuple(map(slice, shape))]
    return np.asarray(smooth + noise * rng.standard_normal(shape, "f4"))


@cache
def scan() -> Array:
    """Like a CT scan: a noisy body in Hounsfield units, within a circle of constant padding."""
    depth, side = (32, 64) if IS_TINY else (256, 512)
    radius = np.hypot(*(np.indices((side, side)) - side / 2)) / side
    body = 150 * texture((depth, side, side), 0.12) - 1000 * (radius > 0.38)
    return np.where(radius < 0.5, body, -2048).astype("i2")


def photo() -> Image.Image:
    shape = (60, 80) if IS_TINY else (3000, 4000)
    pixels = (128 + 50 * texture((*shape, 3), 0.08)).clip(0, 255)
    return Image.fromarray(pixels.astype("u1"))


def nifti(file: str) -> Format:
    def write(path: str) -> None:
        nibabel.Nifti1Image(scan().T, np.eye(4)).to_filename(path)

    def read(path: str, box: Box) -> Array:
        # Without a copy, the voxels of a mapped file would not be read at all.
        proxy: Any = nibabel.Nifti1Image.from_filename(path, mmap=False).dataobj
        return np.asarray(proxy[box[::-1]]).T

    return Format(file, "nibabel", write, read)


def itk(file: str, compress: bool) -> Format:
    def read(path: str, box: Box) -> Array:
        reader = sitk.ImageFileReader()
        reader.SetFileName(path)
        reader.SetExtractIndex([it.start for it in box[::-1]])
        reader.SetExtractSize([it.stop - it.start for it in box[::-1]])
        # A view spares a copy, and is valid while its image lives.
        held[:] = [reader.Execute()]
        return np.asarray(sitk.GetArrayViewFromImage(held[0]))

    def write(path: str) -> None:
        sitk.WriteImage(sitk.GetImageFromArray(scan()), path, compress)

    held: list[Any] = []
    return Format(file, "SimpleITK", write, read)


def read_mrc(path: str, box: Box) -> Array:
    with mrcfile.mmap(path) as file:
        return np.array(file.data[box])


def hdf5(name: str, **options: Any) -> Format:
    def write(path: str) -> None:
        with h5py.File(path, "w") as file:
            file.create_dataset("raw", data=scan(), **options)

    def read(path: str, box: Box) -> Array:
        with h5py.File(path) as file:
            return np.asarray(file["raw"][box])

    return Format(name, "h5py", write, read)


def n5(file: str, **compression: Any) -> Format:
    def write(path: str) -> None:
        metadata = {"compression": compression, "blockSize": CHUNK}
        spec = {"driver": "n5", "kvstore": f"file://{path}", "metadata": metadata}
        store = tensorstore.open(spec, create=True, dtype=scan().dtype, shape=scan().T.shape)
        store.result().write(scan().T).result()

    def read(path: str, box: Box) -> Array:
        store = tensorstore.open({"driver": "n5", "kvstore": f"file://{path}"}).result()
        return store.T[box].read().result()

    return Format(file, "TensorStore", write, read)


def write_zip(path: str) -> None:
    with zarr.storage.ZipStore(path, mode="w") as store:
        zarr.create_array(store, data=scan(), chunks=CHUNK)


def read_zip(path: str, box: Box) -> Array:
    with zarr.storage.ZipStore(path, mode="r") as store:
        return np.asarray(zarr.open_array(store, mode="r")[box])


def jpeg(file: str, progressive: bool) -> Format:
    def read(path: str, _: Box) -> Array:
        with Image.open(path) as image:
            return np.moveaxis(np.asarray(image), -1, 0)

    def write(path: str) -> None:
        photo().save(path, quality=90, progressive=progressive)

    return Format(file, "Pillow", write, read)


FORMATS = {
    "NIfTI": nifti("scan.nii"),
    "NIfTI, gzip": nifti("scan.nii.gz"),
    "NRRD": itk("raw.nrrd", compress=False),
    "NRRD, gzip": itk("gzip.nrrd", compress=True),
    "MetaImage": itk("raw.mha", compress=False),
    "MetaImage, zlib": itk("zlib.mha", compress=True),
    "MRC": Format("scan.mrc", "mrcfile", lambda path: mrcfile.write(path, scan()), read_mrc),
    "HDF5, contiguous": hdf5("plain.h5"),
    "HDF5, gzip and shuffle": hdf5("gzip.h5", chunks=True, compression="gzip", shuffle=True),
    "HDF5, LZF and shuffle": hdf5("lzf.h5", chunks=True, compression="lzf", shuffle=True),
    "HDF5, Blosc": hdf5("blosc.h5", chunks=True, **hdf5plugin.Blosc()),
    "N5, gzip": n5("gzip.n5", type="gzip"),
    "N5, zstd": n5("zstd.n5", type="zstd"),
    "Zarr in a zip, zstd": Format("scan.zarr.zip", "zarr", write_zip, read_zip),
    "JPEG, baseline": jpeg("baseline.jpg", progressive=False),
    "JPEG, progressive": jpeg("progressive.jpg", progressive=True),
}


def answer(message: dict[str, Any]) -> Any:
    if "write" in message:
        file, library, write, _ = FORMATS[message["write"]]
        if not (FOLDER / file).exists():
            write(str(FOLDER / file))
        versions = {library: version(library)}
        return {"path": str(FOLDER / file), "library": library, "versions": versions}
    if "task" not in message:
        return list(FORMATS)

    task = message["task"]
    file, _, _, read = FORMATS[task["read"]]
    box = tuple(slice(at, at + n) for at, n in zip(task["origin"], task["shape"], strict=True))
    start = time.perf_counter()
    voxels = read(str(FOLDER / file), box[1:])
    if "save" in message:
        voxels.tofile(message["save"])
    del voxels
    return 1e3 * (time.perf_counter() - start)


if __name__ == "__main__":
    for line in sys.stdin:
        print(json.dumps(answer(json.loads(line))))
