"""`feed` and `stats` on many cases, against nibabel, SciPy, Pillow and NumPy."""

import json
import os
import re
import subprocess
from pathlib import Path

import nibabel
import numpy as np
import pytest
import rasterio
import zarr
from PIL import Image
from rasterio.enums import Resampling
from scipy import ndimage
from support import feed, info, noise, recipe, voxfeed

LPS = np.diag([-0.8, -0.7, 2.5, 1])
SAGITTAL = np.array([[0, 0, 1.5, 3], [-0.9, 0, 0, 4], [0, -1.1, 0, 5], [0, 0, 0, 1]])


def save(path, zyx, affine, scaling=None):
    Path(path).parent.mkdir(exist_ok=True)
    scan = nibabel.Nifti1Image(zyx.T, affine)
    scan.header.set_xyzt_units("mm")
    if scaling:
        scan.header.set_slope_inter(*scaling)
    nibabel.save(scan, path)


def scans(count=4):
    """CT-like cases in two orientations. The last has no foreground."""
    rng, images, labels = np.random.default_rng(1), [], []
    for number in range(count):
        shape = (20 + number, 30, 33 - number)
        images.append(rng.normal(50 * number, 300, shape).astype("i2"))
        labels.append(np.zeros(shape, "u1"))
        labels[-1][3:6, 20:24, 5:9] = number < count - 1
        affine = [LPS, SAGITTAL][number % 2]
        save(f"images/ct_{number}.nii.gz", images[-1], affine)
        save(f"labels/ct_{number}_seg.nii.gz", labels[-1], affine)
    return images, labels


def stats(*arguments):
    return json.loads(voxfeed("stats", *arguments, "--json"))


def whole(path, shape, *flags):
    voxfeed("feed", path, "--shape", ",".join(map(str, shape)), "-o", "batches", *flags)
    return {file.stem[7:]: np.load(file) for file in Path("batches").glob("000000.*.npy")}


@pytest.mark.parametrize("affine", [LPS, SAGITTAL])
def test_a_finer_spacing_agrees_with_nibabel_and_scipy(affine):
    ids = noise((9, 12, 14), "u1")
    save("scan.nii.gz", noise(ids.shape, "i2") // 32, affine, scaling=(0.5, -7))
    save("ids.nii.gz", ids.astype("f4"), affine)
    scan, ids = (
        nibabel.as_closest_canonical(nibabel.load(f"{it}.nii.gz")) for it in ["scan", "ids"]
    )
    spacing = np.array([0.61, 0.47, 0.53])
    steps = spacing / scan.header.get_zooms()[::-1]
    shape = np.round(scan.shape[::-1] / steps).astype(int)
    batch = feed("scan.nii.gz", shape, "--label", "ids.nii.gz", "--spacing", "0.61,0.47,0.53")

    def resampled(volume, order):
        voxels = volume.get_fdata().T
        return ndimage.affine_transform(
            voxels, steps, steps / 2 - 0.5, shape, order=order, mode="nearest"
        )

    np.testing.assert_allclose(batch["image"][0, 0], resampled(scan, 1), atol=1e-3)
    np.testing.assert_array_equal(batch["label"][0, 0], resampled(ids, 0))


@pytest.mark.parametrize("codes", ["RAS", "lps", "SAL", "PIR"])
def test_orientations_are_nibabels(codes):
    save("scan.nii", noise((5, 6, 7), "i2"), SAGITTAL)
    scan, orientations = nibabel.load("scan.nii"), nibabel.orientations
    wanted = orientations.axcodes2ornt(codes.upper())
    expected = scan.as_reoriented(
        orientations.ornt_transform(nibabel.io_orientation(SAGITTAL), wanted)
    )
    batch = feed("scan.nii", expected.shape[::-1], "--orientation", codes)
    np.testing.assert_array_equal(batch["image"][0, 0], expected.get_fdata().T)


def test_whole_images_are_resized_as_by_pillow():
    Path("photos").mkdir()
    photos = [noise((*shape, 3), "u1") for shape in [(200, 131), (9, 17), (32, 500)]]
    for number, photo in enumerate(photos):
        Image.fromarray(photo).save(f"photos/{number}.png")
    batch = whole("photos/*.png", (32, 24), "--whole", "stretch", "--sheet", "sheet.png")["image"]
    for photo, sample in zip(photos, batch, strict=True):
        for channel in range(3):
            plane = Image.fromarray(photo[..., channel].astype("f4"))
            expected = plane.resize((24, 32), Image.Resampling.BILINEAR)
            np.testing.assert_allclose(sample[channel], expected, atol=1e-3)
    assert Image.open("sheet.png").mode == "RGB"


def test_the_sheet_never_replaces_an_input(capfd):
    Image.fromarray(noise((8, 8), "u1")).save("a.png")
    before = Path("a.png").read_bytes()
    with pytest.raises(subprocess.CalledProcessError):
        feed("a.png", (4, 4), "--sheet", "a.png")
    assert "a.png" in capfd.readouterr().err and Path("a.png").read_bytes() == before


def scene(path, pixels, size=10, overviews=(), resampling=Resampling.average, **profile):
    height, width = pixels.shape
    transform = rasterio.Affine(size, 0, 500_000, 0, -size, 4_000_000)
    profile |= {"width": width, "height": height, "count": 1, "dtype": pixels.dtype}
    with rasterio.open(path, "w", crs="EPSG:32633", transform=transform, **profile) as file:
        file.write(pixels, 1)
        if overviews:
            file.build_overviews(overviews, resampling)


def test_images_come_from_a_pyramid_and_labels_keep_their_ids():
    scene("scene.tif", noise((256, 320), "u2"), overviews=[2, 4, 8])
    ids = (noise((256, 320), "u1") % 2 * 200).astype("u1")
    scene("ids.tif", ids, overviews=[2, 4])
    batch = feed("scene.tif", (64, 80), "--label", "ids.tif", "--spacing", "40,40")
    with rasterio.open("scene.tif", overview_level=1) as overview:
        level = overview.read(1)
    np.testing.assert_array_equal(batch["image"][0, 0], level)
    np.testing.assert_array_equal(batch["label"][0, 0], ids[2::4, 2::4])

    between = feed("scene.tif", (40, 50), "--spacing", "64,64")["image"][0, 0]
    expected = Image.fromarray(level.astype("f4")).resize((50, 40), Image.Resampling.BILINEAR)
    np.testing.assert_allclose(between, expected, rtol=1e-5)


def test_a_pyramid_that_would_mislead_is_left_aside():
    stripes = np.indices((64, 64))[1] % 2
    flags = ["--spacing", "40,40"]
    scene(
        "nearest.tif",
        (stripes * 1000).astype("u2"),
        overviews=[2, 4],
        resampling=Resampling.nearest,
    )
    np.testing.assert_allclose(feed("nearest.tif", (16, 16), *flags)["image"][..., 1:-1], 500)

    scene("means.tif", (1000 - stripes * 1000).astype("u2"), overviews=[2, 4])
    assert np.unique(feed("means.tif", (16, 16), *flags, "--nodata", 0)["image"]).tolist() == [1000]

    scene("ids.tif", (8 - stripes * 8).astype("f4"), overviews=[2, 4])
    assert np.unique(
        feed("means.tif", (16, 16), *flags, "--label", "ids.tif")["label"]
    ).tolist() == [8]


def test_a_label_that_has_lost_its_origin_is_refused(capfd):
    centred = LPS.copy()
    centred[:3, 3] = [3.2, 3.0, -11]
    save("scan.nii", noise((10, 10, 10), "i2"), centred)
    save("ids.nii", noise((10, 10, 10), "u1"), LPS)
    with pytest.raises(subprocess.CalledProcessError):
        feed("scan.nii", (4, 4, 4), "--label", "ids.nii")
    assert "in quite another place" in capfd.readouterr().err


def test_a_level_that_is_rounded_down_adds_no_padding():

    group, datasets = zarr.open_group("scan.zarr", mode="w", zarr_format=2), []
    for level in range(3):
        group.create_array(str(level), data=np.full((103 >> level,) * 2, 10 + level, "u1"))
        scale = {"type": "scale", "scale": [2.0**level] * 2}
        datasets.append({"path": str(level), "coordinateTransformations": [scale]})
    axes = [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]
    group.attrs["multiscales"] = [{"version": "0.4", "axes": axes, "datasets": datasets}]
    assert info("scan.zarr")["levels"] == 3
    crops = feed("scan.zarr", (25, 25), "--spacing", "4,4", samples=16)["image"]
    assert np.unique(crops).tolist() == [12]
    stretched = whole("scan.zarr", (25, 25), "--whole", "stretch")["image"]
    assert np.unique(stretched).tolist() == [11]


def test_a_case_without_a_voxel_size_is_named(capfd):
    Path("mixed").mkdir()
    scene("mixed/a.tif", noise((8, 8), "u1"))
    Image.fromarray(noise((8, 8), "u1")).save("mixed/b.tif")
    with pytest.raises(subprocess.CalledProcessError):
        feed("mixed/*.tif", (4, 4), "--spacing", "20,20")
    assert "b.tif has no voxel size" in capfd.readouterr().err


def test_crops_of_scenes_have_their_share_of_valid_pixels():
    rows, columns = np.indices((120, 120))
    scene("scene.tif", np.where(rows + columns < 70, 500, 0).astype("u2"), nodata=0)
    batch = feed("scene.tif", (16, 16), "--min-valid", "0.6", "--valid-masks", samples=64)
    shares = batch["image.valid"].mean(axis=(1, 2, 3))
    assert 0.6 <= shares.min() < 1


def test_a_sheet_marks_missing_pixels_and_adds_no_array():
    scene("scene.tif", np.tri(16, dtype="u2") * noise((16, 16), "u1"), nodata=0)
    assert list(feed("scene.tif", (16, 16), "--sheet", "sheet.png")) == ["image"]
    assert Image.open("sheet.png").mode == "RGB"


def test_statistics_agree_with_numpy_and_normalise_as_nnunet_does():
    images, labels = scans()
    for flags, values in [
        ((), np.concatenate([image.ravel() for image in images])),
        (
            ("--mask", "labels/*"),
            np.concatenate([a[b > 0] for a, b in zip(images, labels, strict=True)]),
        ),
    ]:
        found = stats("images/*.nii.gz", *flags)
        [channel] = found["channels"]
        assert [channel[key] for key in ["voxels", "min", "max"]] == [
            values.size,
            values.min(),
            values.max(),
        ]
        np.testing.assert_allclose(
            [channel["mean"], channel["std"]], [values.mean(), values.std()], 1e-12
        )
        percents, percentiles = zip(*channel["percentiles"].items(), strict=True)
        np.testing.assert_allclose(
            percentiles, np.percentile(values, np.array(percents, float)), 1e-12
        )
    assert stats("images/*.nii.gz", "--label", "labels/*") == found
    assert b"99.5%" in voxfeed("stats", "images/*.nii.gz")

    canonical = [nibabel.as_closest_canonical(nibabel.load(it)) for it in Path("images").iterdir()]
    assert found["median_shape"] == np.median([it.shape[::-1] for it in canonical], axis=0).tolist()
    zooms = [it.header.get_zooms()[::-1] for it in canonical]
    np.testing.assert_allclose(found["median_spacing"], np.median(zooms, axis=0), 1e-6)

    Path("stats.json").write_text(json.dumps(found))
    batch = feed("images/ct_1.nii.gz", images[1].shape, "--normalize", "stats.json")
    clipped = np.clip(images[1], *np.percentile(values, [0.5, 99.5]))
    np.testing.assert_allclose(
        batch["image"][0, 0], (clipped - values.mean()) / values.std(), atol=1e-6
    )


def test_a_scaled_scan_is_normalised_by_its_own_values():
    save("scan.nii", noise((6, 7, 8), "u1") % 8, LPS, scaling=(-0.25, 0.5))
    values = nibabel.load("scan.nii").get_fdata().T
    inside = values[values != 0]
    expected = np.where(values == 0, 0, (values - inside.mean()) / inside.std())
    batch = feed("scan.nii", values.shape, "--normalize", "case-nonzero")
    np.testing.assert_allclose(batch["image"][0, 0], expected, atol=1e-6)


CASES = ["images/*.nii.gz", "--label", "labels/*.nii.gz", "--spacing", "1.2,1.2,1.2"]


def test_digests_hold_for_any_workers_and_kept_indices_and_across_a_resume():
    scans()
    turn = recipe('{ op = "affine", rotation = { uniform = [-30, 30] }, p = 0.5 }')
    command = ["feed", *CASES, "--shape", "8,8,8", "--samples", 40, "--batch", 4, "--digest"]
    command += ["--foreground", 0.5, "--normalize", "case", "--draw", "equally", "--recipe", turn]
    expected = voxfeed(*command, "--workers", 1)
    kept = sorted(Path(".cache").rglob("*"))
    assert sum(file.is_file() for file in kept) == 8

    small = ["--workers", 5, "--device-cache-size", "512KiB", "--host-cache-size", "64KiB"]
    first = voxfeed(*command, *small, "--state", "state.json", "--stop-after", 3)
    assert first + voxfeed(*command, "--state", "state.json") == expected
    assert sorted(Path(".cache").rglob("*")) == kept

    for file in filter(Path.is_file, kept):
        file.write_bytes(file.read_bytes()[:-9])
    assert voxfeed(*command) == expected


def test_a_kept_index_spares_the_pass_but_never_outlives_its_labels():
    layout = {"shape": (256,) * 3, "chunks": (64,) * 3, "dtype": "u1", "compressors": None}
    ids = zarr.create_array("ids.zarr", **layout, config={"write_empty_chunks": True})
    ids[:] = 0
    ids[200, 9, 77] = 1

    def megabytes_fetched():
        flags = ["--shape", "4,4,4", "--samples", 8, "--foreground", 1, "-o", "batches"]
        report = voxfeed("feed", "ids.zarr", "--label", "ids.zarr", *flags).decode()
        assert np.load("batches/000000.label.npy").any(axis=(1, 2, 3, 4)).all()
        return float(re.search("fetched (.*) MB", report)[1])

    assert megabytes_fetched() > 16
    assert megabytes_fetched() < 1
    times = {file: file.stat() for file in Path("ids.zarr").rglob("*")}
    ids[:] = ids[:][::-1]
    for file, before in times.items():
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert megabytes_fetched() > 16


def test_a_cache_folder_that_cannot_be_made_costs_only_a_warning(capfd):
    scans()
    Path(".cache").write_text("a file")
    assert feed(CASES[0], (8, 8, 8), *CASES[1:], "--foreground", 1)["label"].any()
    assert "not kept for later runs" in capfd.readouterr().err
