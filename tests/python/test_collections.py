"""Cases from patterns and tables on the command line, and labels that are stored as floats."""

import subprocess
from pathlib import Path

import h5py
import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
import zarr
from inputs import turned
from PIL import Image
from support import feed, info, noise, voxfeed

SHAPE = (4, 5, 6)
RAS = np.diag([0.7, 0.7, 2.5, 1])
LPS = np.diag([-0.7, -0.7, 2.5, 1])


def save(name, zyx=None, matrix=RAS, dtype=None):
    zyx = noise(SHAPE, "i2") if zyx is None else zyx
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    nib.save(nib.Nifti1Image(zyx.T, matrix, dtype=dtype or zyx.dtype), name)
    return name


def names(source, *flags):
    return [case["name"] for case in info(source, *flags)["cases"]]


@pytest.fixture
def error(capfd):
    """Gives the message of a call that must fail."""

    def message(call, *arguments):
        with pytest.raises(subprocess.CalledProcessError):
            call(*arguments)
        return capfd.readouterr().err

    return message


def test_info_names_the_cases_that_differ():
    for number in [1, 2, 3, 10]:
        save(f"images/liver_{number}.nii.gz")
    save("images/liver_4.nii.gz", matrix=LPS)
    save("images/liver_5.nii.gz", noise((2, *SHAPE), "f4"))
    Path("images/._liver_1.nii.gz").write_text("a resource fork")
    assert voxfeed("info", "images/*.nii.gz").decode().splitlines() == [
        "case      shape  channels  dtype    voxel_size      orientation",
        "liver_1   4,5,6  1         int16    2.5,0.7,0.7 mm  RAS",
        "liver_2   4,5,6  1         int16    2.5,0.7,0.7 mm  RAS",
        "liver_3   4,5,6  1         int16    2.5,0.7,0.7 mm  RAS",
        "liver_4   4,5,6  1         int16    2.5,0.7,0.7 mm  LPS",
        "liver_5   4,5,6  2         float32  2.5,0.7,0.7 mm  RAS",
        "liver_10  4,5,6  1         int16    2.5,0.7,0.7 mm  RAS",
        "",
        "6 cases, of which these differ from the rest:",
        "  channels 2, not 1: liver_5",
        "  dtype float32, not int16: liver_5",
        "  orientation LPS, not RAS: liver_4",
    ]
    expected = {"property": "orientation", "value": "LPS", "usual": "RAS", "cases": ["liver_4"]}
    assert info("images/*")["differences"][-1] == expected
    assert info("images/liver_[123].nii.gz")["differences"] == []
    assert info("images/liver_1.nii.gz")["format"] == "NIfTI-1"


def test_orientations_are_nibabels():
    rng = np.random.default_rng(0)
    matrices = [turned()]
    for _ in range(12):
        matrix = np.eye(4)
        matrix[:3, :3] = np.eye(3)[rng.permutation(3)] * rng.choice([-1, 2], 3)
        matrix[:3, :3] += rng.uniform(-0.1, 0.1, (3, 3))
        matrices.append(matrix)
    for number, matrix in enumerate(matrices):
        save(f"{number}.nii", matrix=matrix)
    found = [case["orientation"] for case in info("*.nii")["cases"]]
    assert found == ["".join(nib.aff2axcodes(matrix)) for matrix in matrices]


def test_info_shows_channels_and_partners():
    for name in ["i/a_0000", "i/a_0001", "i/b_0000", "i/b_0001", "l/a", "l/b"]:
        save(f"{name}.nii")
    first, _ = info("i/*", "--label", "l/*")["cases"]
    assert [Path(file).name for file in first["files"]] == ["a_0000.nii", "a_0001.nii"]
    assert (first["channels"], Path(first["label"]["files"][0]).name) == (2, "a.nii")
    assert voxfeed("info", "i/*", "--label", "l/*").decode().splitlines()[2].endswith("l/b.nii")
    assert len(names("i/*", "--no-stack")) == 4
    assert names("i/a_0001.nii", "--label", "l/b.nii") == ["a_0001"]


def test_channels_are_picked_across_the_files_of_a_stack():
    stack = noise((5, *SHAPE), "i2")
    save("a_t1.nii", stack[:3])
    save("a_t2.nii", stack[3])
    save("a_flair.nii", stack[4])
    for picks in [[3], [4, 2, 0, 3, 1], [0, 1, 2, 2]]:
        batch = feed("*.nii", SHAPE, "--channels", ",".join(map(str, picks)))
        np.testing.assert_array_equal(batch["image"][0], stack[picks])


def test_photos_of_any_kind_are_fed_as_pillows_rgb(error):
    photo = Image.fromarray(noise((5, 7, 4), "u1"))
    kinds = {"png": ["1", "L", "LA", "P", "RGB", "RGBA"], "tif": ["L", "LA", "RGB", "RGBA"]}
    for extension, modes in kinds.items():
        for mode in modes:
            photo.convert(mode).save(f"{extension}{mode}.{extension}")
    photo.convert("RGB").quantize(4).save("narrow.png")
    Image.new("L", photo.size, 128).save("grey.jpg")
    files = [case["files"][0] for case in info("*.*")["cases"]]
    flags = ["--shape", "5,7", "--whole", "pad", "--batch", len(files), "-o", "batches"]
    message = error(voxfeed, "feed", "*.*", *flags, "--skip-failures", 9)
    assert "pngLA.png has 2, but" in message
    assert "--rgb" in message

    voxfeed("feed", "*.*", *flags, "--rgb")
    fed = np.load("batches/000000.image.npy").transpose(0, 2, 3, 1)
    expected = [np.array(Image.open(it).convert("RGBA"))[..., :3] for it in files]
    assert sorted(it.tolist() for it in fed) == sorted(it.tolist() for it in expected)


def test_rgb_keeps_16_bits_and_the_indices_of_labels():
    grey, ids = noise((5, 7), "u2"), Image.fromarray(noise((5, 7, 3), "u1")).quantize(4)
    Image.fromarray(grey).save("a.png")
    ids.save("ids.png")
    batch = feed("a.png", (5, 7), "--rgb", "--label", "ids.png")
    np.testing.assert_array_equal(batch["image"][0], [grey] * 3)
    np.testing.assert_array_equal(batch["label"][0], [np.array(ids)])


def test_rgb_refuses_what_is_no_colour(error):
    photo = Image.fromarray(noise((5, 7, 3), "u1"))
    photo.quantize(4).save("palette.tif")
    photo.convert("CMYK").save("ink.tif")
    tifffile.imwrite("nir.tif", noise((5, 7, 4), "u1"), photometric="rgb", extrasamples=[0])
    for name, cause in [("palette", "a palette"), ("ink", "CMYK"), ("nir", "4 channels")]:
        message = error(info, f"{name}.tif", "--rgb")
        assert f"{name}.tif" in message
        assert cause in message


def test_feed_names_a_case_of_other_dimensions_or_label_channels(error):
    for name in ["i/a", "i/b", "i/c", "l/b", "l/c"]:
        save(f"{name}.nii")
    save("l/a.nii", noise((2, *SHAPE), "u1"))
    assert "l/a.nii has 2, but" in error(feed, "i/*", SHAPE, "--label", "l/*")
    np.save("i/flat.npy", noise(SHAPE[1:], "u1"))
    assert "flat.npy has 2, but" in error(feed, "i/*", SHAPE)


def test_a_quoted_pattern_may_start_at_home(monkeypatch):
    monkeypatch.setenv("HOME", str(Path(save("home/a.nii")).parent.absolute()))
    assert names("~/*.nii") == ["a"]


def test_names_are_printed_as_text():
    save("a\x1b[2J\n.nii")
    assert "a\\u{1b}[2J\\n  4,5,6" in voxfeed("info", "*.nii").decode()


def test_matches_may_be_folders_containers_and_detached_headers():
    for name in "ab":
        zarr.create_array(f"{name}.zarr", data=noise(SHAPE, "u1"))
        with h5py.File(f"{name}.h5", "w") as file:
            file["volumes/raw"] = file["volumes/ids"] = noise(SHAPE, "u1")
        Path("itk").mkdir(exist_ok=True)
        for extension in ["mhd", "nhdr", "hdr"]:
            sitk.WriteImage(
                sitk.GetImageFromArray(noise(SHAPE, "u1")), f"itk/{name}{extension}.{extension}"
            )
    assert names("*.zarr", "--label", "*.h5/volumes/ids") == ["a", "b"]
    first, _ = info("*.h5/volumes/raw", "--label", "*.h5/volumes/ids")["cases"]
    assert first["label"]["files"][0].endswith("a.h5/volumes/ids")
    assert names("itk/*") == ["ahdr", "amhd", "anhdr", "bhdr", "bmhd", "bnhdr"]


def test_folds_by_case_and_by_group(error):
    rows = [f"{save(f'{number}.nii')};p{number // 2}" for number in range(8)]
    Path("cases.csv").write_text("\r\n".join(["Image;Patient", *rows]), encoding="utf-8-sig")
    for group in [[], ["--group", "patient"]]:
        flags = [["--fold", f"{k}/4", *group] for k in range(4)]
        folds = [names("cases.csv", *it, "--split", "validation") for it in flags]
        assert sorted(name for fold in folds for name in fold) == list("01234567")
        assert sorted(names("cases.csv", *flags[0]) + folds[0]) == list("01234567")
    assert sorted(folds) == [["0", "1"], ["2", "3"], ["4", "5"], ["6", "7"]]
    assert "counted from 0" in error(names, "cases.csv", "--fold", "4/4")
    assert "such as 0/5" in error(names, "cases.csv", "--fold", "4")
    assert "no column `patient`" in error(names, "*.nii", "--fold", "0/2", "--group", "patient")


def test_a_table_on_a_web_server_names_files_beside_it(server, error):
    save("data/images/a.nii")
    save("labels/a.nii")
    Path("data/cases.csv").write_text("image,label\nimages/a.nii,../labels/a.nii")
    (case,) = info(server.url("data/cases.csv"))["cases"]
    assert (case["name"], case["label"]["files"]) == ("a", [server.url("labels/a.nii")])
    assert "cannot be listed" in error(info, server.url("labels/*.nii"))


@pytest.mark.parametrize("stored", ["f4", "f8", "i2", "u1"])
def test_labels_of_floats_or_with_a_scale_are_their_ids(stored):
    ids = noise(SHAPE, "u1") % 4
    save("ids.nii.gz", ids.astype("f8"), dtype=stored)
    assert stored[0] == "f" or nib.load("ids.nii.gz").dataobj.slope != 1
    batch = feed(save("ct.nii"), (4, 5, 8), "--label", "ids.nii.gz")
    np.testing.assert_array_equal(batch["label"][0, 0], np.pad(ids, [(0, 0), (0, 0), (1, 1)]))


def test_large_float_labels_in_any_layout():
    ids = noise((9, 500, 501), "u1") % 4
    np.save("ct.npy", ids)
    np.save("fortran.npy", np.asfortranarray(ids, ">f4"))
    holes = np.where(ids == 3, np.finfo("f4").min, ids).astype("f4")
    nodata = [(42113, "s", 0, "-3.40282e+38", False)]
    tifffile.imwrite("holes.tif", holes, tile=(64, 64), photometric="minisblack", extratags=nodata)
    for name, expected in [("fortran.npy", ids), ("holes.tif", np.where(ids == 3, 7, ids))]:
        batch = feed("ct.npy", ids.shape, "--label", name, "--label-fill", 7)
        np.testing.assert_array_equal(batch["label"][0, 0], expected)


def test_a_nan_in_labels_is_missing_and_a_fraction_is_refused(error):
    ids = np.ones(SHAPE, "f4")
    ids[1, 2, 3] = np.nan
    batch = feed(save("ct.nii"), SHAPE, "--label", save("ids.nii", ids), "--label-fill", -1)
    np.testing.assert_array_equal(batch["label"][0, 0], np.nan_to_num(ids, nan=-1))
    ids[1, 2, 3] = 0.5
    message = error(feed, "ct.nii", SHAPE, "--label", save("ids.nii", ids))
    assert "ids.nii" in message
    assert "it holds 0.5" in message
