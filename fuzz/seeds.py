"""Writes small valid files into fuzz/corpus, for the fuzzer to start from."""

import io
import itertools
import json
import struct
import tempfile
import tomllib
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import mrcfile
import nibabel
import numcodecs
import numpy as np
import SimpleITK as sitk
import tifffile
import zarr
from PIL import Image
from zarr.codecs import BloscCodec, Crc32cCodec, GzipCodec, TransposeCodec, ZstdCodec

ROOT = Path(__file__).parent.parent

# As in zarr.rs.
FILES = ["zarr.json", "c/0/0/0", ".zarray", "0.0.0", ".zattrs", "0/.zarray", "0/zarr.json"]
SEPARATOR = b"\xf7"

VOXELS = (np.arange(2 * 6 * 18) % 23).reshape(2, 6, 18)
GEOTIFF = [
    (33550, "d", 3, (1, 1, 0), True),
    (33922, "d", 6, (0, 0, 0, 5, 5, 0), True),
    (34735, "H", 8, (1, 1, 0, 1, 1025, 0, 1, 2), True),
    (42113, "s", 0, "7", True),
]


def tiff(dtype: str, **options: Any) -> bytes:
    file = io.BytesIO()
    tifffile.imwrite(file, VOXELS.astype(dtype), photometric="minisblack", **options)
    return file.getvalue()


def pyramid(ome: bool) -> bytes:
    file = io.BytesIO()
    with tifffile.TiffWriter(file, ome=ome) as writer:
        writer.write(VOXELS[0].astype("u1"), subifds=1 if ome else None, extratags=GEOTIFF)
        writer.write(VOXELS[0, ::2, ::2].astype("u1"), subfiletype=1)
    return file.getvalue()


def tiffs() -> Iterator[bytes]:
    codecs = [None, "lzw", "zlib", "zstd", "packbits"]
    for compression, tile in itertools.product(codecs, [None, (16, 16)]):
        yield tiff("u1", compression=compression, tile=tile)
    for dtype, order in itertools.product(["u2", "f4"], "<>"):
        yield tiff(dtype, compression="lzw", predictor=True, byteorder=order, rowsperstrip=4)
    yield tiff("i2", bigtiff=True, planarconfig="separate")
    yield tiff("u1", planarconfig="contig")
    yield tiff("u1", truncate=True)
    yield tiff("u2", imagej=True, resolution=(2, 2), metadata={"axes": "ZYX", "spacing": 3})
    yield tiff("u2", ome=True, metadata={"axes": "CYX", "PhysicalSizeX": 2})
    yield from map(pyramid, [False, True])


def array(dtype: str, **options: Any) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as folder:
        zarr.create_array(folder, data=VOXELS.astype(dtype), chunks=(2, 3, 9), **options)
        paths = {name: Path(folder, name) for name in FILES}
        return {name: path.read_bytes() for name, path in paths.items() if path.exists()}


def zarrs() -> Iterator[dict[str, bytes]]:
    for codec in [None, numcodecs.Zlib(), numcodecs.LZ4(), numcodecs.Blosc(), numcodecs.Zstd()]:
        yield array(">u2", zarr_format=2, compressors=codec, order="F")
    for codecs in [[], [BloscCodec()], [GzipCodec(), Crc32cCodec()], [ZstdCodec()]]:
        yield array("f4", compressors=codecs, filters=[TransposeCodec(order=(2, 0, 1))])
        for location in ["start", "end"]:
            shards = {"shape": VOXELS.shape, "index_location": location}
            yield array("u1", compressors=codecs, shards=shards, dimension_names=list("zyx"))

    moves = [{"type": kind, kind: [1, 2, 2]} for kind in ["scale", "translation"]]
    levels = [{"path": "0", "coordinateTransformations": moves}] * 2
    axes = [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    image = {"multiscales": [{"version": "0.4", "axes": axes, "datasets": levels}]}
    group = {"zarr_format": 3, "node_type": "group", "attributes": {"ome": image}}
    yield {
        ".zattrs": json.dumps(image).encode(),
        "0/.zarray": array("u1", zarr_format=2)[".zarray"],
    }
    yield {"zarr.json": json.dumps(group).encode(), "0/zarr.json": array("u1")["zarr.json"]}


def n5s() -> Iterator[bytes]:
    """In the order of n5.rs."""
    header, voxels = struct.pack(">HH3I", 0, 3, *VOXELS.T.shape), VOXELS.astype(">u2").tobytes()
    dataset = {"dimensions": VOXELS.T.shape, "blockSize": [20, 6, 2], "dataType": "uint16"}
    group = {"resolution": [4, 4, 40], "offset": [0, 8, 0], "scales": [[1, 1, 1], [2, 2, 1]]}
    for name, block in [("raw", voxels), ("gzip", numcodecs.GZip().encode(voxels))]:
        level = json.dumps(dataset | {"compression": {"type": name}, "axes": list("xyz")}).encode()
        yield SEPARATOR.join([level, header + block, json.dumps(group).encode(), level])


def headers() -> Iterator[bytes]:
    """Each file follows the number of its format in headers.rs."""
    names = ["a.nii", "a.hdr", "a.nrrd", "a.mha", "a.mrc", "a.h5", "a.zip", "a.jpg"]
    voxels = VOXELS.astype("i2")
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, name) for name in names]
        nii, hdr, nrrd, mha, mrc, h5, archive, jpg = paths
        for other in [False, True]:
            (nibabel.Nifti2Image if other else nibabel.Nifti1Image)(voxels, None).to_filename(nii)
            nibabel.Nifti1Pair(voxels, np.eye(4)).to_filename(hdr)
            for path in [nrrd, mha]:
                sitk.WriteImage(sitk.GetImageFromArray(voxels), path, other)
            mrcfile.write(mrc, voxels, overwrite=True, voxel_size=2)
            with h5py.File(h5, "w", libver="latest" if other else "earliest") as file:
                options = {"chunks": (2, 3, 9), "shuffle": True, "compression": "lzf"}
                file.create_dataset("a/b", data=voxels, **options).attrs["resolution"] = [4, 1, 1]
            with zarr.storage.ZipStore(archive, mode="w", compression=8 * other) as store:
                zarr.create_array(store, data=voxels, chunks=(2, 3, 9), shards=voxels.shape)
            exif = Image.Exif()
            exif[0x112] = 6
            Image.fromarray(VOXELS[0].astype("u1")).save(jpg, progressive=other, exif=exif)
            yield from (bytes([choice]) + path.read_bytes() for choice, path in enumerate(paths))


def bloscs() -> Iterator[bytes]:
    voxels = np.tile(VOXELS, 8)
    for dtype, shuffle, level in itertools.product(["u1", "f4"], [0, 1, 2], [0, 5]):
        yield numcodecs.Blosc("lz4", level, shuffle, blocksize=1024).encode(voxels.astype(dtype))


def recipes() -> Iterator[bytes]:
    yield from (path.read_bytes() for path in ROOT.glob("crates/voxfeed-ops/recipes/*.toml"))
    for cases in ["benches/catalogue/cases.toml", "tests/suite/pipeline/catalogue/analysis.toml"]:
        for name, case in tomllib.loads((ROOT / cases).read_text()).items():
            settings = f", {case['with']}" if "with" in case else ""
            yield f"step = [{{ op = '{name}'{settings} }}]".encode()
    yield b"""version = 1
        step = [{ op = "gamma", gamma = [0.5, 2] }, { op = "flip", p = 0.5 }]
        sample = [{ seed = "1f", drawn = [[1.5], false] }]"""


def fibers() -> Iterator[bytes]:
    """In the order of fibers.rs."""
    line = [[0, 0, 1], [4, 0, 1], [8, 1, 1]]
    nodes = "".join(f'<node id="{x}" x="{x}" y="{y}" z="{z}"/>' for x, y, z in line)
    files = {
        "a.nml": f'<things><thing>{nodes}<edge source="0" target="4"/></thing></things>',
        "a.json": json.dumps({"type": "vc3d_fiber", "line_points": line, "control_points": line}),
        "a.swc": "id type x y z radius parent\n1 0 4 5 6 1 -1\n2 0 5 5 6 1 1\n3 0 6 5 7 1 2\n",
    }
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as writer:
        for choice, (name, text) in enumerate(files.items()):
            writer.writestr(f"export/{name}", text)
            yield bytes([choice]) + text.encode()
    yield bytes([len(files)]) + archive.getvalue()


def main() -> None:
    folders = (SEPARATOR.join(files.get(name, b"") for name in FILES) for files in zarrs())
    targets = {
        "tiff": tiffs(),
        "zarr": folders,
        "n5": n5s(),
        "headers": headers(),
        "blosc": bloscs(),
        "recipe": recipes(),
        "fibers": fibers(),
    }
    for target, seeds in targets.items():
        corpus = ROOT / "fuzz/corpus" / target
        corpus.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds):
            (corpus / f"seed-{number}").write_bytes(seed)


if __name__ == "__main__":
    main()
