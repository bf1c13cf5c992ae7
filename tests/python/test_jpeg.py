"""JPEG, against Pillow."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps
from scipy import ndimage
from support import affine, feed, info, noise, read, voxfeed

SHAPE = (37, 53)


def save(name="a.jpg", mode="RGB", orientation=None, shape=SHAPE, **options):
    pixels = ndimage.uniform_filter(noise((*shape, 3), "u1"), (3, 3, 1))
    exif = Image.Exif()
    if orientation is not None:
        exif[ExifTags.Base.Orientation] = orientation
    Image.fromarray(pixels).convert(mode).save(name, "JPEG", exif=exif, **options)
    return name


def assert_agrees(path, name):
    """Within the rounding of the inverse DCT and of the colours."""
    with Image.open(name) as image:
        pixels = np.asarray(image if image.mode == "L" else image.convert("RGB"))
    expected = pixels if pixels.ndim == 2 else np.moveaxis(pixels, -1, 0)
    found = read(path)
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_allclose(found, expected.astype(int), atol=1)


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize(
    "options",
    [
        {"mode": "L"},
        {"subsampling": "4:4:4", "quality": 95},
        {"subsampling": "4:2:2", "optimize": True},
        {"subsampling": "4:2:0", "restart_marker_blocks": 3},
        {"keep_rgb": True},
        {"mode": "CMYK"},
        {"shape": (1, 1)},
        {"shape": (3, 20000)},
        {"icc_profile": bytes(200_000)},
    ],
)
def test_pixels(options, progressive, server):
    assert_agrees(save("a.JPEG", progressive=progressive, **options), "a.JPEG")
    assert_agrees(server.url("a.JPEG"), "a.JPEG")


@pytest.mark.parametrize("orientation", range(2, 9))
def test_the_orientation_is_the_place_and_the_user_says_what_a_mask_follows(orientation, capfd):
    assert_agrees(save(orientation=orientation), "a.jpg")
    stored = Image.fromarray(noise(SHAPE, "u1"))
    stored.save("stored.png")
    stored.getexif()[ExifTags.Base.Orientation] = orientation
    shown = np.asarray(ImageOps.exif_transpose(stored))
    Image.fromarray(shown).save("shown.png")

    y, x = np.indices(SHAPE)
    columns, rows, _ = np.tensordot(affine("a.jpg"), [x, y, x * 0 + 1], 1).astype(int)
    np.testing.assert_array_equal(shown[rows, columns], stored)
    for pixels in ["stored", "shown"]:
        batch = feed("a.jpg", SHAPE, "--label", f"{pixels}.png", "--label-follows", pixels)
        np.testing.assert_array_equal(batch["label"][0, 0], stored)
        with pytest.raises(subprocess.CalledProcessError):
            feed("a.jpg", SHAPE, "--label", f"{pixels}.png")
        assert "--label-follows" in capfd.readouterr().err


@pytest.mark.parametrize(("mask", "pixels"), [(SHAPE, "shown"), (SHAPE[::-1], "stored")])
def test_a_mask_of_the_other_shape_is_refused(mask, pixels, capfd):
    Image.fromarray(noise(mask, "u1")).save("mask.png")
    with pytest.raises(subprocess.CalledProcessError):
        feed(save(orientation=6), SHAPE, "--label", "mask.png", "--label-follows", pixels)
    assert "does not line up" in capfd.readouterr().err


@pytest.mark.parametrize("orientation", [None, 0, 1])
def test_an_upright_photo_needs_no_word_on_its_mask(orientation):
    Image.fromarray(noise(SHAPE, "u1")).save("mask.png")
    batch = feed(save(orientation=orientation), SHAPE, "--label", "mask.png")
    np.testing.assert_array_equal(batch["label"][0, 0], noise(SHAPE, "u1"))
    assert info("a.jpg")["voxel_size"] is None


@pytest.mark.parametrize("out", ["ids.tif", "ids.zarr", "ids.nii"])
def test_an_output_of_a_turned_photo_lines_up_with_it(out):
    voxfeed("label", save(mode="L", orientation=6), "--threshold", 140, "-o", out)
    np.testing.assert_array_equal(feed("a.jpg", SHAPE, "--label", out)["label"][0, 0], read(out))


@pytest.mark.parametrize("progressive", [False, True])
def test_a_cut_file_is_refused(progressive, refusal):
    whole = Path(save(progressive=progressive)).read_bytes()
    last_scan = whole.rindex(b"\xff\xda")
    for length in [0, 100, last_scan, len(whole) * 2 // 3, len(whole) - 9, len(whole) - 3]:
        Path("cut.jpg").write_bytes(whole[:length])
        assert "cut.jpg" in refusal("cut.jpg")


@pytest.mark.parametrize("orientations", [(None, 6), (3, 6), (6, 6)])
def test_a_mask_with_an_orientation_of_its_own_needs_the_word_too(orientations):
    for name, orientation in zip(["a.jpg", "b.jpg"], orientations, strict=True):
        save(name, "L", orientation, (40, 40))
    with pytest.raises(subprocess.CalledProcessError):
        feed("a.jpg", (40, 40), "--label", "b.jpg")
    turns = {None: 0, 3: 2, 6: -1}
    for pixels, turn in [("stored", 0), ("shown", turns[6] - turns[orientations[0]])]:
        batch = feed("a.jpg", (40, 40), "--label", "b.jpg", "--label-follows", pixels)
        np.testing.assert_array_equal(batch["label"][0, 0], np.rot90(read("b.jpg"), turn))


def test_a_png_under_the_name_of_a_jpeg():
    Image.fromarray(noise(SHAPE, "u1")).save("a.jpg", "PNG")
    assert_agrees("a.jpg", "a.jpg")


def test_a_small_file_cannot_claim_a_large_image(refusal):
    whole = Path(save()).read_bytes()
    Path("a.jpg").write_bytes(whole.replace(bytes([0, 37, 0, 53]), bytes([99, 0, 99, 0]), 1))
    assert "cannot hold" in refusal("a.jpg")
