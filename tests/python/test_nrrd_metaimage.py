"""NRRD and MetaImage, against SimpleITK and pynrrd."""

import gzip
from pathlib import Path

import nibabel as nib
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
from inputs import turned
from support import TYPES, affine, check, check_boxes, feed, info, noise, voxfeed

SHAPE = (5, 6, 7)
NAMES = ["a.nrrd", "a.nhdr", "a.mha", "a.mhd"]
TO_RAS = np.diag([-1, -1, 1, 1])


def save(name, data, is_vector=False, compress=False):
    image = sitk.GetImageFromArray(data, is_vector)
    rank = image.GetDimension()
    image.SetSpacing([0.7, 0.9, 2.5, 3][:rank])
    image.SetOrigin([-120.3, 33.5, 810.1, 0][:rank])
    if rank == 3:
        image.SetDirection(turned(sides=(1, -1, 1))[:3, :3].ravel())
    sitk.WriteImage(image, name, compress)
    return name


def itk_affine(name):
    """In RAS."""
    image = sitk.ReadImage(name)
    rank = image.GetDimension()
    matrix = np.eye(rank + 1)
    matrix[:rank, :rank] = np.reshape(image.GetDirection(), (rank, rank)) * image.GetSpacing()
    matrix[:rank, rank] = image.GetOrigin()
    return np.diag([-1, -1, 1, 1][: rank + 1]) @ matrix


def in_space(matrix, space, before=0, after=0):
    """pynrrd's header for an affine, with so many other axes around the spatial ones."""
    none = [[np.nan] * 3]
    directions = np.array(none * before + list(matrix[:3, :3].T) + none * after)
    return {"space": space, "space directions": directions, "space origin": matrix[:3, 3]}


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_raw_and_compressed_attached_and_detached(name, compress, server):
    data = noise(SHAPE, "i2")
    check_boxes(save(name, data, compress=compress), data, 3)
    check(server.url(name), data)
    np.testing.assert_allclose(affine(name), itk_affine(name), atol=1e-9)
    assert [info(name)[key] for key in ["unit", "world"]] == ["mm", "patient"]
    check(Path(name).rename(name.upper()), data)


@pytest.mark.parametrize("dtype", [it for it in TYPES if it not in ["bool", "f2"]])
def test_types(dtype):
    data = noise(SHAPE, dtype)
    check(save("a.nrrd", data), data)
    check(save("a.mha", data), data)


@pytest.mark.parametrize("name", ["a.nrrd", "a.mha"])
def test_images_vectors_and_a_fourth_axis(name):
    data = noise((4, *SHAPE), "u2")
    check(save(name, data[0, 0]), data[0, 0])
    np.testing.assert_allclose(affine(name), itk_affine(name), atol=1e-9)
    check_boxes(save(name, np.moveaxis(data, 0, -1), is_vector=True), data, 3)
    np.testing.assert_allclose(affine(name), itk_affine(name), atol=1e-9)
    check(save(name, np.moveaxis(data[:, 0], 0, -1), is_vector=True), data[:, 0])
    check(save(name, data), data)
    check(name, data[2], "--time", 2)


@pytest.mark.parametrize("encoding", ["raw", "gzip", "bzip2"])
@pytest.mark.parametrize("space", ["RAS", "left-posterior-superior", "left-anterior-superior"])
def test_spaces_encodings_and_big_endian(space, encoding):
    data = noise(SHAPE, ">i4")
    nrrd.write("a.nrrd", data.T, {"encoding": encoding, **in_space(turned(), space)})
    check("a.nrrd", data)
    signs = {"RAS": [1, 1], "left-posterior-superior": [-1, -1]}.get(space, [-1, 1])
    np.testing.assert_allclose(affine("a.nrrd"), np.diag([*signs, 1, 1]) @ turned(), atol=1e-9)
    if encoding != "bzip2":
        np.testing.assert_allclose(affine("a.nrrd"), itk_affine("a.nrrd"), atol=1e-9)


@pytest.mark.parametrize(
    "header",
    [
        {},
        {"spacings": [0.5, 2, 3]},
        {"spacings": [0.5, 2, 3], "axis mins": [1, 2, 3], "centerings": ["cell", "node", "cell"]},
    ],
)
def test_without_directions_the_place_is_that_of_itk(header):
    nrrd.write("a.nrrd", noise(SHAPE, "u1"), header)
    np.testing.assert_allclose(affine("a.nrrd"), itk_affine("a.nrrd"))


def test_a_sequence_may_have_its_list_first_or_last(server):
    data = noise((3, 40, 100, 200), "u2")
    header = {"encoding": "raw", "kinds": ["list", *["domain"] * 3]}
    nrrd.write("a.nrrd", np.moveaxis(data.T, -1, 0), header | in_space(turned(), "RAS", before=1))
    check("a.nrrd", data)
    check(server.url("a.nrrd"), data[1], "--time", 1)
    header["kinds"] = [*["domain"] * 3, "time"]
    nrrd.write("b.nrrd", data.T, header | in_space(turned(), "RAS", after=1))
    assert info("b.nrrd")["time_points"] == 3
    check("b.nrrd", data[2], "--time", 2)


@pytest.mark.parametrize("layers", [1, 2])
def test_a_cropped_segmentation_of_slicer_lines_up_with_a_nifti_scan(layers):
    shape, labels = (9, 10, 11), np.zeros((layers, 9, 10, 11), "u1")
    labels[:, 2:7, 1:7, 3:10] = noise((layers, *SHAPE), "u1")
    nib.save(nib.Nifti1Image(noise(shape, "i2").T, turned()), "scan.nii.gz")
    moved = TO_RAS @ turned() @ nib.affines.from_matvec(np.eye(3), [3, 1, 2])
    stored = np.moveaxis(labels[:, 2:7, 1:7, 3:10].T, -1, 0)
    header = in_space(moved, "left-posterior-superior", before=layers - 1) | {
        "kinds": ["list"] * (layers - 1) + ["domain"] * 3,
        "Segment0_ID": "Segment_1",
        "Segment0_Name": "liver: left lobe",
        "Segmentation_ReferenceImageExtentOffset": "3 1 2",
    }
    nrrd.write("a.seg.nrrd", stored if layers > 1 else stored[0], header)
    assert info("a.seg.nrrd")["is_labels"]
    batch = feed("scan.nii.gz", shape, "--label", "a.seg.nrrd")
    np.testing.assert_array_equal(batch["label"][0], labels)


@pytest.mark.parametrize("name", NAMES)
def test_a_second_modality_is_copied_exactly_and_nifti_lies_on_it(name):
    data = noise(SHAPE, "u1")
    save(name, data)
    batch = feed(save("scan.nii", data), SHAPE, "--label", name)
    np.testing.assert_array_equal(batch["label"][0, 0], data)
    voxfeed("label", name, "-o", "out.nii.gz")
    np.testing.assert_allclose(itk_affine("out.nii.gz"), itk_affine(name), atol=1e-4)


def test_headers_as_people_type_them():
    data = noise(SHAPE, ">u2")
    Path("raw data").mkdir()
    Path("raw data/a b.raw").write_bytes(b"two\nlines\nxyz" + data.tobytes())
    Path("a.gz").write_bytes(gzip.compress(b"xyz" + data.tobytes()))
    nhdr = ["NRRD0004", "# A scan", "", "Type: unsigned short", "dimension:3", "sizes: 7  6\t5"]
    nhdr += ["endian: Big", 'space units: "um" "um" "um"', "space: ras"]
    nhdr += ["space directions: (1, 0, 0) (0, 2, 0)(0,0,3)"]
    mhd = ["", "ObjectType=Image", "ndims = 3", "DimSize = 7 6 5", "ElementType = MET_USHORT"]
    mhd += ["ElementByteOrderMSB = true", "Position = 1 2 3", "ElementSize = 1 2 3"]
    raw = "raw data/a b.raw"
    for name, lines in [
        ("a.nhdr", [*nhdr, "encoding: raw", "lineskip: 2", "byte skip: 3", f"datafile: ./{raw}"]),
        ("b.nhdr", [*nhdr, "encoding: raw", "byte skip: -1", f"data file: {raw}"]),
        ("c.nhdr", [*nhdr, "encoding: gz", "byte skip: 3", "data file: a.gz"]),
        ("d.nhdr", [*nhdr, "data file: a.gz", "", "encoding: gz", "byte skip: 3"]),
        ("a.mhd", [*mhd, "HeaderSize = 13", f"ElementDataFile = {raw}"]),
        ("b.mhd", [*mhd, "HeaderSize = -1", f"ElementDataFile = {raw}"]),
    ]:
        Path(name).write_text("\r\n".join(lines), encoding="utf-8-sig")
        check(name, data)
        assert np.abs(info(name)["voxel_size"]).tolist() == [3, 2, 1]
    assert info("a.nhdr")["unit"] == "um"


def test_what_is_refused(refusal):
    nrrd.write("text.nrrd", noise(SHAPE, "u1"), {"encoding": "ascii"})
    assert "encoding ascii" in refusal("text.nrrd")
    header = Path(save("a.mhd", noise(SHAPE, "u1"))).read_text()
    for old, new, cause in [
        ("a.raw", "gone.raw", "data file gone.raw"),
        ("a.raw", "slice%03d.raw 1 5 1", "several files"),
        ("7 6 5", "70000 60000 5000", "cut short"),
        ("7 6 5", "7 6", "DimSize"),
        ("MET_UCHAR", "MET_STRING", "ElementType"),
    ]:
        Path("b.mhd").write_text(header.replace(old, new))
        assert cause in refusal("b.mhd")
