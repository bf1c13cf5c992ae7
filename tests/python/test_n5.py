"""N5, against TensorStore."""

import gzip
import json
import struct
from pathlib import Path

import numpy as np
import pytest
import tensorstore as ts
from support import TYPES, check, check_boxes, feed, info, noise, voxfeed

SHAPE = (9, 21, 26)
COMPRESSIONS = [
    {"type": "raw"},
    {"type": "gzip"},
    {"type": "gzip", "useZlib": True},
    {"type": "zstd"},
    {"type": "bzip2"},
    {"type": "blosc", "cname": "lz4", "clevel": 5, "shuffle": 1},
]


def save(path, data, compression=COMPRESSIONS[1], **attributes):
    metadata = {"compression": compression, "blockSize": [8, 8, 4, 2, 2][: data.ndim]} | attributes
    spec = {"driver": "n5", "kvstore": f"file://{Path(path).absolute()}", "metadata": metadata}
    store = ts.open(spec, create=True, dtype=data.dtype, shape=data.shape[::-1]).result()
    store.write(data.T).result()
    return path


def group(path, **attributes):
    Path(path).mkdir(parents=True, exist_ok=True)
    Path(path, "attributes.json").write_text(json.dumps(attributes))


def place(path, *flags):
    return [info(path, *flags)[key] for key in ["voxel_size", "offset", "unit"]]


@pytest.mark.parametrize("compression", COMPRESSIONS)
def test_compressions(compression, server):
    data = noise(SHAPE, "u2")
    data[:4, :8] = 0
    check_boxes(save("a.n5/raw", data, compression), data, 3)
    check(server.url("a.n5/raw"), data)
    if compression["type"] in ["raw", "blosc"]:
        check("a.n5/raw", data, "--decode", "device")


@pytest.mark.parametrize("dtype", [it for it in TYPES if it not in ["bool", "f2"]])
def test_types(dtype):
    check(save("a.n5", noise(SHAPE, dtype)), noise(SHAPE, dtype))


@pytest.mark.parametrize("compression", ["raw", "gzip"])
@pytest.mark.parametrize("is_cut", [False, True])
def test_blocks_at_the_edge_may_be_cut_or_whole(compression, is_cut):
    data = noise((5, 7), "i2")
    group("a", dimensions=[7, 5], blockSize=[4, 3], dataType="int16", compressionType=compression)
    for y, x in np.ndindex(2, 2):
        block = (data if is_cut else np.pad(data, (0, 4)))[3 * y :, 4 * x :][:3, :4].astype(">i2")
        header = struct.pack(">HHII", x, 2, *block.shape[::-1]) + struct.pack(">I", block.size) * x
        pack = gzip.compress if compression == "gzip" else bytes
        Path(f"a/{x}").mkdir(exist_ok=True)
        Path(f"a/{x}/{y}").write_bytes(header + pack(block.tobytes()))
    check_boxes("a", data, 2)


def test_named_axes():
    data = noise((3, 2, *SHAPE), "u1")
    check(save("a", data, axes=list("xyzct")), data[2], "--time", 2)
    check(save("b", data[0]), data[0])


def test_a_pyramid_of_paintera(server):
    data = noise(SHAPE, "u8") >> 1
    group("a.n5", n5="2.0.0")
    group("a.n5/ids", painteraData={"type": "label"})
    group("a.n5/ids/data", multiScale=True, resolution=[4, 5, 40], offset=[8, 10, 80])
    save("a.n5/ids/data/s0", data)
    save("a.n5/ids/data/s1", data[:, ::2, ::2], downsamplingFactors=[2, 2, 1])
    for path in ["a.n5", "a.n5/ids", "a.n5/ids/data", server.url("a.n5/ids")]:
        check(path, data[:, ::2, ::2], "--level", 1)
        assert info(path)["levels"] == 2
        assert place(path) == [[40, 5, 4], [80, 10, 8], "nm"]
        assert place(path, "--level", 1) == [[40, 10, 8], [80, 12.5, 10], "nm"]
    assert info("a.n5")["is_labels"]
    assert place("a.n5/ids/data/s1") == place("a.n5", "--level", 1)

    save("a.n5/raw", noise((11, 23, 28), "u1"), resolution=[4, 5, 40])
    batch = feed("a.n5/raw", (11, 23, 28), "--label", "a.n5/ids")
    np.testing.assert_array_equal(batch["label"][0, 0], np.pad(data, (2, 0)))


def test_the_setups_and_time_points_of_big_data_viewer(server):
    data = noise((2, 3, *SHAPE), "u2")
    group("a.n5", n5="2.0.0")
    for setup, time in np.ndindex(2, 3):
        group(f"a.n5/setup{setup}", downsamplingFactors=[[1, 1, 1], [2, 2, 1]], dataType="uint16")
        folder = f"a.n5/setup{setup}/timepoint{time}"
        group(folder, multiScale=True, resolution=[0.5, 0.25, 2])
        save(f"{folder}/s0", data[setup, time])
        save(f"{folder}/s1", data[setup, time, :, ::2, ::2])
    assert place("a.n5", "--level", 1) == [[2, 0.5, 1], [0, 0.125, 0.25], None]

    size = "<voxelSize><unit>µm</unit><size>0.5 0.25 {}</size></voxelSize>"
    setups = "".join(f"<ViewSetup><id>{id}</id>{size.format(2 + id)}</ViewSetup>" for id in [0, 1])
    Path("a.xml").write_text(f"<SpimData><ViewSetups>{setups}</ViewSetups></SpimData>")
    server.absent_status = 403
    for path in ["a.n5", server.url("a.n5")]:
        assert [info(path)[key] for key in ["series", "time_points", "levels"]] == [2, 3, 2]
        check(path, data[1, 2, :, ::2, ::2], "--series", 1, "--time", 2, "--level", 1)
        assert place(path, "--series", 1) == [[3, 0.25, 0.5], [0, 0, 0], "µm"]
    check("a.n5/setup1", data[1, 1], "--time", 1)
    check("a.n5/setup1/timepoint2", data[1, 2])


def test_the_pyramids_of_the_n5_viewer_and_of_cosem():
    data = noise(SHAPE, "u1")
    size = {"unit": "um", "dimensions": [1, 2, 3]}
    save("viewer/s0", data, pixelResolution=size)
    save("viewer/s1", data[::2, ::2, ::2], pixelResolution=size, downsamplingFactors=[2, 2, 2])
    assert place("viewer", "--level", 1) == [[6, 4, 2], [1.5, 1, 0.5], "um"]
    for level, offset in enumerate([[0, 0, 7], [1.5, 1, 7.5]]):
        scale = [side << level for side in [3, 2, 1]]
        transform = {"axes": list("zyx"), "scale": scale, "translate": offset, "units": ["nm"] * 3}
        save(f"cosem/s{level}", data[:: 1 + level, :: 1 + level, :: 1 + level], transform=transform)
    assert place("cosem", "--level", 1) == [[6, 4, 2], [1.5, 1, 7.5], "nm"]


@pytest.mark.parametrize(
    "listed",
    [
        '<Timepoints type="pattern"><integerpattern>1, 4-10:6</integerpattern></Timepoints>',
        '<Timepoints type="list"><id>1</id><id>4</id><id>10</id></Timepoints>',
    ],
)
def test_the_numbers_of_big_data_viewer_may_have_gaps(listed, server):
    data = noise((3, *SHAPE), "u1")
    for time, voxels in zip([1, 4, 10], data, strict=True):
        save(f"a.n5/setup2/timepoint{time}/s0", voxels)
    Path("a.xml").write_text(f"<SpimData><ViewSetup><id>2</id></ViewSetup>{listed}</SpimData>")
    for path in ["a.n5", server.url("a.n5")]:
        voxfeed("convert", path, "all.npy")
        np.testing.assert_array_equal(np.load("all.npy"), data)


def test_each_axis_has_its_own_unit_and_a_group_with_one_array_needs_no_path():
    data, units = noise((3, *SHAPE), "u1"), ["s", "um", "nm", "nm"]
    transform = {"axes": list("tzyx"), "scale": [9, 2, 4, 4], "units": units}
    save("a.n5/volumes/raw", data, transform=transform)
    check("a.n5/volumes", data[1], "--time", 1)
    assert place("a.n5/volumes") == [[2000, 4, 4], [0, 0, 0], "nm"]


def test_what_is_refused(refusal):
    data = noise(SHAPE, "u1")
    assert "xz" in refusal(save("a.n5/xz", data, {"type": "xz"}))
    assert "multisets" in refusal(save("a.n5/sets", data, isLabelMultiset=True))
    assert "sets, xz" in refusal("a.n5")
    save("b/s0", data)
    save("b/s1", data[::2])
    assert "downsamplingFactors" in refusal("b", "--level", 1)
    Path("b/s0/0/0/0").write_bytes(struct.pack(">HHIII", 0, 3, 1 << 31, 1 << 31, 9))
    assert "chunk 0/0/0: its header" in refusal("b")
