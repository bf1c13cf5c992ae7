"""NIfTI, read and written, against nibabel. ITK shows what ITK-SNAP and 3D Slicer see."""

import gzip
import struct
import subprocess
from pathlib import Path

import nibabel as nib
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
import zarr
from inputs import turned
from support import TYPES, affine, check, check_boxes, feed, info, noise, read, recipe, voxfeed

SHAPE = (5, 6, 7)
NUMBERS = [it for it in TYPES if it not in ["bool", "f2"]]


def save(name, zyx, matrix=None, kind=nib.Nifti1Image, order="<"):
    header = kind.header_class(endianness=order)
    image = kind(zyx.T, turned() if matrix is None else matrix, header, dtype=zyx.dtype)
    nib.save(image, name)
    return name


def patch(name, **fields):
    """Sets fields of the header, with none of the corrections that nibabel makes when it saves."""
    with open(name, "r+b") as file:
        header = nib.Nifti1Header(file.read(348), check=False)
        for field, value in fields.items():
            header[field] = value
        file.seek(0)
        file.write(header.binaryblock)
    return name


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("dtype", NUMBERS)
def test_types_and_byte_orders(dtype, order):
    data = noise(SHAPE, dtype)
    check(save("a.nii", data, order=order), data)
    check(save("a.nii.gz", data, kind=nib.Nifti2Image, order=order), data)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "a.hdr", "a.img", "a.hdr.gz", "a.img.gz"])
@pytest.mark.parametrize("version", [1, 2])
def test_versions_and_files(name, version, server):
    data, kind = noise(SHAPE, "i2"), "Image" if "nii" in name else "Pair"
    save(name, data, kind=getattr(nib, f"Nifti{version}{kind}"))
    check_boxes(name, data, 3)
    check(server.url(name), data)
    assert [info(name)[key] for key in ["format", "unit"]] == [f"NIfTI-{version}", "mm"]
    np.testing.assert_allclose(affine(name), nib.load(name).affine, atol=1e-9)


def test_names_in_any_letter_case():
    data = noise(SHAPE, "u1")
    check(Path(save("a.nii.gz", data)).rename("Scan.v2.NII.Gz"), data)
    Path(save("a.hdr", data, kind=nib.Nifti1Pair)).rename("B.HDR")
    Path("a.img").rename("B.IMG")
    check("B.HDR", data)
    check("B.IMG", data)


@pytest.mark.parametrize(("sform", "qform"), [(0, 0), (0, 1), (2, 0), (4, 1), (1, 2), (9, 1)])
@pytest.mark.parametrize("mirror", [1, -1])
def test_sform_and_qform_are_chosen_as_in_nibabel(sform, qform, mirror):
    sheared = turned(1)
    sheared[0, 1] += 0.3
    image = nib.Nifti1Image(noise(SHAPE, "u1"), None)
    image.set_qform(turned(2, (0.5, 2, 3 * mirror)))
    image.set_sform(sheared)
    nib.save(image, "a.nii")
    patch("a.nii", sform_code=sform, qform_code=qform, quatern_b=image.header["quatern_b"])
    np.testing.assert_allclose(affine("a.nii"), nib.load("a.nii").affine, atol=1e-6)


@pytest.mark.parametrize("sides", [(-1, -1, 1), (1, -1, -1), (-1, 1, 1), (1, 1, 1)])
def test_a_qform_of_a_half_turn(sides):
    image = nib.Nifti1Image(noise(SHAPE, "u1"), None)
    image.set_qform(np.diag([*sides, 1]) * [2, 3, 4, 1], code=1)
    nib.save(image, "a.nii")
    np.testing.assert_array_equal(affine("a.nii"), nib.load("a.nii").affine)


@pytest.mark.parametrize(
    ("slope", "intercept"), [(2.5, -1024), (1, -1024), (0, 7), (np.nan, np.nan), (1, 0)]
)
def test_scaling(slope, intercept):
    data = noise(SHAPE, "i2")
    patch(save("a.nii", data), scl_slope=slope, scl_inter=intercept)
    np.testing.assert_array_equal(read("a.nii"), nib.load("a.nii").get_fdata().T)
    check("a.nii", data, "--stored")
    voxfeed("convert", "a.nii", "b.nii.gz")
    np.testing.assert_array_equal(nib.load("b.nii.gz").get_fdata(), nib.load("a.nii").get_fdata())


@pytest.mark.parametrize("samples", ["RGB", "RGBA"])
def test_colours(samples):
    data = noise((*SHAPE, len(samples)), "u1")
    save("a.nii.gz", data.view([(name, "u1") for name in samples])[..., 0])
    check_boxes("a.nii.gz", np.moveaxis(data, -1, 0), 3)


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_the_user_says_what_the_fourth_axis_is(name, server):
    data = noise((4, *SHAPE), "f4")
    check(save(name, data), data)
    check(name, data[[2, 0]], "--channels", "2,0")
    check(name, data[3], "--time", 3)
    check(server.url(name), data[2], "--time", 2)
    assert info(name, "--fourth-axis", "time")["time_points"] == 4
    voxfeed("convert", name, "b.zarr", "--fourth-axis", "time", "--levels", 1)
    assert zarr.open_array("b.zarr/0").metadata.dimension_names == tuple("tzyx")
    np.testing.assert_array_equal(zarr.open_array("b.zarr/0"), data)


def test_other_numbers_of_axes(refusal):
    data = noise((3, 2, *SHAPE), "u2")
    check(save("a.nii", data), data[:, 1], "--time", 1)
    check(save("vectors.nii", data[:, :1]), data[:, 0])
    check(save("one.nii", data[0, :1]), data[0, 0])
    check(save("slice.nii", data[0, 0, 0]), data[0, 0, 0])
    assert "axes" in refusal(save("six.nii", np.stack([data] * 2)))


def test_an_extension_and_several_gzip_members():
    data = noise(SHAPE, "i2")
    image = nib.Nifti1Image(data.T, turned())
    image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", b"{no JSON" * 9000))
    nib.save(image, "a.nii")
    check("a.nii", data)
    plain = Path("a.nii").read_bytes()
    Path("a.nii.gz").write_bytes(b"".join(map(gzip.compress, [plain[:9], plain[9:-9], plain[-9:]])))
    check("a.nii.gz", data)


def test_zeros_after_the_gzip_stream_are_ignored_as_gzip_ignores_them():
    data = noise(SHAPE, "i2")
    path = Path(save("a.nii.gz", data))
    path.write_bytes(path.read_bytes() + bytes(512))
    check(path, np.asarray(nib.load(path).dataobj).T)


def test_what_is_refused(refusal):
    assert "datatype 32" in refusal(save("a.nii", noise(SHAPE, "f4").astype("c8")))
    nib.save(nib.AnalyzeImage(noise(SHAPE, "u1"), np.eye(4)), "old.hdr")
    assert "Analyze" in refusal("old.hdr")
    save("b.hdr", noise(SHAPE, "u1"), kind=nib.Nifti1Pair)
    Path("b.img").unlink()
    assert "no b.img" in refusal("b.hdr")

    patch(save("huge.nii", noise(SHAPE, "f8")), dim=[3, 30000, 30000, 30000, 1, 1, 1, 1])
    assert "cut short" in refusal("huge.nii")
    Path("huge.nii.gz").write_bytes(gzip.compress(Path("huge.nii").read_bytes()))
    assert "huge.nii.gz: its header claims" in refusal("huge.nii.gz")

    damaged = bytearray(Path(save("c.nii.gz", noise((40, 40, 40), "u1"))).read_bytes())
    damaged[-1000] ^= 1
    Path("c.nii.gz").write_bytes(damaged)
    assert "checksum" in refusal("c.nii.gz")


def itk_place(image):
    return np.concatenate([image.GetOrigin(), image.GetSpacing(), image.GetDirection()])


@pytest.mark.parametrize("out", ["out.nii", "OUT.NII.GZ"])
@pytest.mark.parametrize("command", ["read", "convert", "apply", "label"])
def test_every_command_writes_a_file_that_lies_on_its_scan(command, out):
    data = noise(SHAPE, "i2")
    save("a.nii.gz", data, turned(3, (0.5, -2, 3)))
    arguments = {
        "convert": ["a.nii.gz", out],
        "apply": [recipe("{ op = 'invert' }"), "a.nii.gz", "-o", out],
    }.get(command, ["a.nii.gz", "-o", out])
    voxfeed(command, *arguments)
    voxfeed(command, *arguments[:-1], "out.npy")

    out = Path(out).rename(out.lower())
    scan, written = nib.load("a.nii.gz"), nib.load(out)
    np.testing.assert_array_equal(np.asarray(written.dataobj).T, np.load("out.npy"), strict=True)
    np.testing.assert_array_equal(written.get_sform(), scan.affine)
    np.testing.assert_allclose(written.get_qform(), scan.affine, atol=1e-5)
    assert (written.header.get_xyzt_units()[0], len(written.header.extensions)) == ("mm", 0)
    assert info(out)["is_labels"] == (True if command == "label" else None)
    places = [itk_place(sitk.ReadImage(name)) for name in [out, "a.nii.gz"]]
    np.testing.assert_allclose(*places, atol=1e-5)


def test_a_box_keeps_its_place_through_other_formats():
    data = noise(SHAPE, "u1")
    for matrix in [turned(), np.diag([-2.0, -1, 3, 1])]:
        expected = nib.load(save("a.nii", data, matrix)).slicer[3:6, 2:4, 1:3]
        for between in ["b.nii", "b.tif", "b.zarr"]:
            voxfeed("read", "a.nii", "-o", between, "--origin", "1,2,3", "--shape", "2,2,3")
            voxfeed("convert", between, "c.zarr")
            voxfeed("convert", "c.zarr", "d.nii")
            np.testing.assert_allclose(nib.load("d.nii").affine, expected.affine, atol=1e-4)
            assert info("d.nii")["world"] == "patient"


def test_a_scan_without_an_orientation_gives_an_output_without_one():
    patch(save("a.nii", noise(SHAPE, "u1")), sform_code=0, qform_code=0)
    voxfeed("label", "a.nii", "-o", "b.nii")
    np.testing.assert_array_equal(nib.load("b.nii").affine, nib.load("a.nii").affine)
    np.testing.assert_array_equal(*[itk_place(sitk.ReadImage(it)) for it in ["a.nii", "b.nii"]])


@pytest.mark.parametrize("dtype", TYPES)
def test_every_type_is_written(dtype):
    data = noise((3, *SHAPE), dtype)
    np.save("a.npy", data)
    voxfeed("read", "a.npy", "-o", "a.nii")
    expected = data.astype({"bool": "u1", "f2": "f4"}.get(dtype, dtype))
    np.testing.assert_array_equal(np.asarray(nib.load("a.nii").dataobj).T, expected, strict=True)
    check("a.nii", expected)


@pytest.mark.parametrize("axes", ["yx", "cyx", "tyx", "tzyx", "tcyx", "tczyx"])
def test_axes_come_back(axes):
    data = noise([2 + "tczyx".index(axis) for axis in axes], "u2")
    zarr.create_array("a.zarr", data=data, dimension_names=list(axes))
    voxfeed("convert", "a.zarr", "b.nii.gz")
    assert info("b.nii.gz")["axes"] == axes.lstrip("t")
    voxfeed("convert", "b.nii.gz", "c.npy")
    np.testing.assert_array_equal(np.load("c.npy"), data, strict=True)
    if axes == "tczyx":
        np.testing.assert_array_equal(nib.load("b.nii.gz").dataobj, data.swapaxes(0, 1).T)


def test_a_long_axis_needs_nifti_2():
    data = noise((2, 40000), "u1")
    np.save("a.npy", data)
    voxfeed("read", "a.npy", "-o", "a.nii")
    assert isinstance(nib.load("a.nii"), nib.Nifti2Image)
    np.testing.assert_array_equal(np.asarray(nib.load("a.nii").dataobj).T, data)


def test_a_nodata_and_a_place_in_nanometres_survive_until_another_tool_changes_them():
    tags = {"axes": "ZYX", "spacing": 40, "unit": "nm"}
    options = {"resolution": (0.25, 0.25), "extratags": [(42113, "s", 0, "7", True)]}
    tifffile.imwrite("a.tif", noise(SHAPE, "u1"), imagej=True, metadata=tags, **options)
    voxfeed("convert", "a.tif", "a.nii")
    keys = ["voxel_size", "unit", "nodata", "world"]
    assert [info("a.nii")[key] for key in keys] == [[40, 4, 4], "nm", 7, None]
    image = nib.load("a.nii")
    np.testing.assert_allclose(image.header.get_zooms(), [0.004, 0.004, 0.04])
    assert image.header.get_xyzt_units()[0] == "micron"

    nib.save(nib.Nifti1Image(image.get_fdata(), np.eye(4), image.header, dtype="f4"), "b.nii")
    assert [info("b.nii")[key] for key in keys] == [[1, 1, 1], "um", None, "patient"]


def test_labels_in_another_orientation_line_up():
    data = noise(SHAPE, "u1")
    scan = nib.load(save("a.nii.gz", data))
    nib.save(scan.as_reoriented([[1, -1], [2, 1], [0, -1]]), "labels.nii")
    batch = feed("a.nii.gz", SHAPE, "--label", "labels.nii")
    np.testing.assert_array_equal(batch["label"][0, 0], data)
    np.testing.assert_array_equal(batch["image"][0, 0], data)


def test_labels_from_another_world_line_up_by_index():
    data = noise(SHAPE, "u1")
    save("a.nii", data, np.diag([-1, -1, 1, 1]))
    tifffile.imwrite("b.tif", data, imagej=True, metadata={"axes": "ZYX", "unit": "mm"})
    patch(save("c.nii", data), sform_code=0, qform_code=0, xyzt_units=2)
    for labels in ["b.tif", "c.nii"]:
        np.testing.assert_array_equal(feed("a.nii", SHAPE, "--label", labels)["label"][0, 0], data)


def test_an_offset_of_zero_means_right_after_the_header():
    data = noise(SHAPE, "u1")
    with open(save("a.nii", data), "r+b") as file:
        file.seek(108)
        file.write(struct.pack("<f", 0))
    check("a.nii", data)


def test_a_label_that_was_saved_without_its_place_lines_up_by_index():
    data = noise(SHAPE, "u1")
    near_the_origin = np.diag([0.5, 0.5, 2, 1])
    sitk.WriteImage(sitk.GetImageFromArray(data), "itk.mha")
    nrrd.write("bare.nrrd", data, index_order="C")
    for scan in [save("a.nii", data, near_the_origin), save("b.nii", data, np.eye(4))]:
        for labels in [save("eye.nii", data, np.eye(4)), "itk.mha", "bare.nrrd", "a.nii"]:
            np.testing.assert_array_equal(feed(scan, SHAPE, "--label", labels)["label"][0, 0], data)

    flipped = nib.load("b.nii").slicer[::-1]
    nib.save(flipped, "flipped.nii")
    batch = feed("flipped.nii", SHAPE, "--label", "eye.nii")
    np.testing.assert_array_equal(batch["label"][0, 0], data[:, :, ::-1])


def test_labels_of_the_same_shape_that_lie_mostly_elsewhere_are_refused(capfd):
    save("a.nii", noise(SHAPE, "u1"), np.diag([2, 2, 2, 1]))
    save("b.nii", noise(SHAPE, "u1"), np.diag([-2, -2, 2, 1]))
    with pytest.raises(subprocess.CalledProcessError):
        feed("a.nii", SHAPE, "--label", "b.nii")
    assert "quite another place" in capfd.readouterr().err


def test_labels_that_itk_has_made_from_our_output_line_up_with_it():
    data, tags = noise(SHAPE, "u1"), {"axes": "ZYX", "spacing": 3, "unit": "um"}
    tifffile.imwrite("a.tif", data, imagej=True, metadata=tags)
    voxfeed("read", "a.tif", "-o", "a.nii.gz")
    sitk.WriteImage(sitk.DICOMOrient(sitk.ReadImage("a.nii.gz"), "LPS"), "b.nrrd")
    np.testing.assert_array_equal(feed("a.nii.gz", SHAPE, "--label", "b.nrrd")["label"][0, 0], data)


@pytest.mark.parametrize("is_sheared", [False, True])
def test_a_box_keeps_both_forms_so_that_it_lies_on_its_scan_in_any_viewer(is_sheared):
    image, sform = nib.Nifti1Image(noise(SHAPE, "u1").T, None), turned(1)
    sform[0, 1] += 0.3 * is_sheared
    image.set_sform(sform, 1 if is_sheared else 4)
    image.set_qform(sform if is_sheared else turned(2), 1)
    nib.save(image, "a.nii")
    voxfeed("read", "a.nii", "-o", "b.nii", "--origin", "1,2,3", "--shape", "2,2,3")
    np.testing.assert_allclose(nib.load("b.nii").affine, image.slicer[3:, 2:, 1:].affine, atol=1e-4)
    assert nib.load("b.nii").header["sform_code"] == image.header["sform_code"]
    expected = itk_place(sitk.ReadImage("a.nii")[3:, 2:, 1:])
    np.testing.assert_allclose(itk_place(sitk.ReadImage("b.nii")), expected, atol=1e-4)


def test_a_shear_gets_the_nearest_qform():
    sheared = turned()
    sheared[0, 1] += 0.3
    voxfeed("read", save("a.nii", noise(SHAPE, "u1"), sheared), "-o", "b.nii")
    np.testing.assert_allclose(*[nib.load(it).get_qform() for it in ["a.nii", "b.nii"]], atol=1e-4)


def test_a_2d_image_of_vectors_from_itk():
    data = noise((6, 7, 3), "f4")
    sitk.WriteImage(sitk.GetImageFromArray(data, isVector=True), "a.nii")
    check("a.nii", np.moveaxis(data, -1, 0))


@pytest.mark.parametrize("out", ["b.zarr", "b.npy"])
def test_a_conversion_downloads_a_compressed_series_once(out, server):
    size = Path(save("a.nii.gz", noise((9, 20, 40, 40), "i2"))).stat().st_size
    voxfeed("convert", server.url("a.nii.gz"), out, "--fourth-axis", "time")
    assert size <= sum(server.sent) < 1.2 * size
