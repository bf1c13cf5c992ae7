use std::fs;

use tempfile::TempDir;
use voxfeed::{Blender, datasets::Orientation};

use super::*;
use crate::reference::nearest;

#[test]
fn any_spacing_gives_the_mean_under_a_tent_and_the_nearest_id() {
    for (stored, steps, shape) in [
        ([9, 41, 70], [0.375, 1.7, 2.0], [24, 24, 35]),
        ([35, 5, 37], [3.3, 0.75, 1.0], [11, 7, 37]),
        ([3, 4, 5], [0.5, 0.5, 0.7], [6, 8, 7]),
        ([2, 3, 1500], [1.0, 1.5, 1.25], [2, 2, 1200]),
        ([2, 2, 700], [1.0, 1.0, 125.0], [2, 2, 6]),
        ([1, 1, 1], [5.0, 1.0, 0.5], [1, 1, 2]),
        ([40, 40, 40], [13.0, 20.0, 40.0], [3, 2, 1]),
    ] {
        let image = Known::noise(stored, 1);
        let ids = Known::new(stored, |[z, y, x]| (1i64 << 40) + (z * 10_000 + y * 100 + x) as i64);
        let case =
            Case::new("image", sized(&image, [2.0, 0.5, 1.0])).label("ids", ids.volume.clone());
        let case = case.unwrap().with_spacing([2.0 * steps[0], 0.5 * steps[1], steps[2]]).unwrap();
        assert_eq!(case.shape(), shape);
        let arrays = whole(&case, "");
        // An axis that is shorter than half a step is read at its middle.
        let steps = from_fn(|dim| steps[dim].min(stored[dim] as f64));
        assert_close(&voxels(&arrays, "image"), &resampled(&image, shape, steps), 2e-4);
        let expected = centres(shape, steps).map(|at| ids.at(nearest(at)));
        assert_eq!(voxels::<i64>(&arrays, "ids"), expected.collect_vec(), "{steps:?}");
    }
}

#[test]
fn stripes_that_are_finer_than_the_grid_do_not_alias() {
    let stripes = Known::new([4, 4, 300], |[.., x]| 200 * (x % 2) as u8);
    let case = Case::new("image", sized(&stripes, [1.0; 3])).with_spacing([1.0, 1.0, 3.0]).unwrap();
    let row = &voxels::<f32>(&whole(&case, ""), "image")[1..99];
    // The nearest voxels would be 0 and 200 in turn.
    assert!(row.iter().all(|value| (value - 100.0).abs() < 12.0), "{row:?}");
}

#[test]
fn a_scan_that_has_the_spacing_is_copied() {
    let image = Known::noise([5, 40, 33], 2);
    let case = Case::new("image", sized(&image, [2.5, 0.7, 0.7].map(|it: f32| it.into())));
    let copy = voxels::<f32>(&whole(&case.with_spacing([2.5, 0.7, 0.7]).unwrap(), ""), "image");
    assert_eq!(copy, image.voxels.into_iter().map(f32::from).collect_vec());
}

#[test]
fn augmentation_and_spacing_are_one_resampling_in_a_cache_of_any_size() {
    let (image, steps) = (Known::noise([70, 75, 80], 3), [1.5, 2.5, 0.8]);
    let case =
        Case::new("image", sized(&image, steps.map(f64::recip))).with_spacing([1.0; 3]).unwrap();
    let shape: [usize; 3] = case.shape().try_into().unwrap();
    let shift = r#"{ op = "affine", shift = [0.25, -0.5, 3.5], border = "nearest" }"#;
    let shifted = voxels::<f32>(&whole(&case, shift), "image");
    assert_eq!(shifted, voxels::<f32>(&whole_within(TINY_CACHE, &case, shift), "image"));

    let expected = indices(shape).map(|index| {
        let moved = |dim: usize| index[dim] as f64 - [0.25, -0.5, 3.5][dim];
        let at = from_fn(|dim| {
            (moved(dim).clamp(0.0, shape[dim] as f64 - 1.0) + 0.5) * steps[dim] - 0.5
        });
        tent(at, steps, covered(image.shape, shape, steps), |index| Some(image.at(index).into()))
    });
    assert_close(&shifted, &expected.collect_vec(), 2e-3);
}

#[test]
fn rows_may_run_either_way_along_any_stored_axis() {
    let (image, shape, steps) = (Known::noise([30, 300, 45], 6), [20, 200, 30], [1.5; 3]);
    let case = Case::new("image", sized(&image, [1.0; 3])).with_spacing(steps).unwrap();
    let plain = resampled(&image, shape, steps);
    let flip = r#"{ op = "flip", axes = "xy" }"#;
    for (axes, swapped) in [("yx", [0, 2, 1]), ("zx", [2, 1, 0])] {
        let steps = format!(r#"{flip}, {{ op = "transpose", axes = "{axes}" }}"#);
        let expected = indices(swapped.map(|axis| shape[axis])).map(|index| {
            let [z, y, x] = swapped.map(|axis| index[axis]);
            plain[(z * 200 + 199 - y) * 30 + 29 - x]
        });
        assert_close(&voxels(&whole(&case, &steps), "image"), &expected.collect_vec(), 2e-4);
    }
}

#[test]
fn missing_voxels_enter_no_mean_and_stay_missing() {
    let is_missing = |[z, y, x]: [usize; 3]| (z * 7 + y * 3 + x) % 5 == 0;
    let heights =
        Known::new([7, 20, 21], |at| if is_missing(at) { -9999i16 } else { at[2] as i16 });
    let volume = sized(&heights, [1.0; 3]).with_nodata(-9999).unwrap();
    let (shape, steps) = ([7, 7, 7], [1.0, 3.0, 3.0]);
    let arrays = whole(&Case::new("image", volume).with_spacing(steps).unwrap(), "");
    let voxel = |index| Some(heights.at(index)).filter(|&it| it != -9999).map(f64::from);
    let expected = centres(shape, steps)
        .map(|at| voxel(nearest(at)).map(|_| tent(at, steps, heights.shape, voxel)));
    let (expected, valid): (Vec<_>, Vec<_>) =
        expected.map(|it| (it.unwrap_or(0.0), u8::from(it.is_some()))).unzip();
    assert_close(&voxels(&arrays, "image"), &expected, 1e-5);
    assert_eq!(voxels::<u8>(&arrays, "image.valid"), valid);
}

#[test]
fn no_filter_reaches_out_of_a_region() {
    let image = Known::new([4, 30, 50], |[_, y, x]| if y >= 7 && x < 31 { 1u8 } else { 255 });
    let case = Case::new("image", sized(&image, [1.0; 3])).region([0, 7, 0], [4, 23, 31]).unwrap();
    let case = case.with_spacing([1.0, 2.6, 4.0]).unwrap();
    assert_eq!(case.shape(), [4, 9, 7]);
    let turn = r#"{ op = "affine", rotation = 30, border = "reflect" }"#;
    for steps in ["", turn] {
        assert!(voxels::<f32>(&whole(&case, steps), "image").iter().all(|&value| value == 1.0));
    }
    assert_fails_with(case.with_spacing([1.0, 1.0, 70.0]), "thinner than a voxel");
}

/// A NRRD of `known` whose stored x, y and z axes take these steps in RAS.
fn scan(folder: &TempDir, name: &str, known: &Known<u8>, directions: &str) -> Volume {
    let [z, y, x] = known.shape;
    let header = format!(
        "NRRD0004\ntype: uint8\ndimension: 3\nspace: right-anterior-superior\nsizes: {x} {y} {z}\n\
         space directions: {directions}\nspace origin: (5,6,7)\nencoding: raw\n\n"
    );
    let path = folder.path().join(name);
    fs::write(&path, [header.as_bytes(), &known.voxels].concat()).unwrap();
    Volume::open(path).unwrap()
}

#[test]
fn scans_in_any_orientation_give_the_same_voxels() {
    let (folder, ras) = (TempDir::new().unwrap(), Known::noise([6, 9, 35], 4));
    let sagittal =
        Known::new([35, 6, 9], |[x, z, y]| ras.at([5 - z as i64, y as i64, 34 - x as i64]));
    let plain = Case::new("image", scan(&folder, "ras.nrrd", &ras, "(1,0,0) (0,2,0) (0,0,3)"));
    let turned =
        Case::new("image", scan(&folder, "ail.nrrd", &sagittal, "(0,2,0) (0,0,-3) (-1,0,0)"));
    let image = |case: voxfeed::Result<Case>| voxels::<f32>(&whole(&case.unwrap(), ""), "image");

    let oriented = turned.clone().oriented(Orientation::STANDARD);
    assert_eq!(oriented.as_ref().unwrap().voxel_size().unwrap(), [3.0, 2.0, 1.0]);
    assert_eq!(image(oriented), ras.voxels.iter().map(|&it| f32::from(it)).collect_vec());
    let stored = image(plain.clone().oriented("ail".parse().unwrap()));
    assert_eq!(stored, sagittal.voxels.iter().map(|&it| f32::from(it)).collect_vec());

    let expected = resampled(&ras, [9, 7, 16], [2.0 / 3.0, 1.25, 2.2]);
    for case in [plain, turned.clone()] {
        assert_close(&image(case.with_spacing([2.0, 2.5, 2.2])), &expected, 2e-4);
    }
    let kept = turned.oriented(Orientation::STORED).unwrap().with_spacing([1.0, 3.0, 2.0]).unwrap();
    assert_eq!(kept.shape(), [35, 6, 9]);
}

#[test]
fn a_tie_between_two_ids_does_not_depend_on_the_stored_orientation() {
    let (folder, ras) = (TempDir::new().unwrap(), Known::noise([4, 6, 12], 7));
    let lps = Known::new(ras.shape, |[z, y, x]| ras.at([z as i64, 5 - y as i64, 11 - x as i64]));
    let scans = [
        scan(&folder, "a.nrrd", &ras, "(1,0,0) (0,1,0) (0,0,1)"),
        scan(&folder, "b.nrrd", &lps, "(-1,0,0) (0,-1,0) (0,0,1)"),
    ];
    for volume in scans {
        let case = Case::new("image", volume.clone()).label("ids", volume).unwrap();
        let ids = voxels::<i32>(&whole(&case.with_spacing([1.0, 2.0, 1.2]).unwrap(), ""), "ids");
        let later =
            |[z, y, x]: [usize; 3]| ras.at([z, 2 * y + 1, (6 * x + 3) / 5].map(|it| it as i64));
        assert_eq!(ids, indices([4, 3, 10]).map(later).map(i32::from).collect_vec());
    }
}

#[test]
fn a_flat_label_holds_for_all_slices_at_any_spacing() {
    let ink = Volume::from_vec(&[2, 4], (1..=8u8).collect()).unwrap();
    let case = Case::new("image", sized(&Known::noise([12, 2, 4], 5), [1.0; 3]))
        .label("ink", ink)
        .unwrap();
    let arrays = whole(&case.with_spacing([3.0, 1.0, 2.0]).unwrap(), "");
    assert_eq!(voxels::<i32>(&arrays, "ink"), [2, 4, 6, 8]);
}

#[test]
fn a_grid_covers_many_cases_and_each_blends_into_its_place() {
    let case = |seed, shape, size| {
        Case::new("image", sized(&Known::noise(shape, seed), size)).with_spacing([2.0; 3]).unwrap()
    };
    let cases = [case(6, [8, 10, 12], [1.0; 3]), case(7, [3, 9, 4], [4.0, 2.0, 3.0])];
    let grid = Grid::of_cases(cases.clone(), [4; 3], [1; 3]).unwrap();
    assert_eq!(grid.len(), 4 + 12);
    assert_fails_with(Blender::in_memory(&grid, 1), "has 2 cases");

    let mut blenders = grid.cases().map(|grid| Blender::in_memory(&grid, 1).unwrap()).collect_vec();
    for batch in DataLoader::builder(grid).build(&burn_device()).unwrap().iter() {
        let batch = batch.unwrap();
        blenders[batch.data()[0].case]
            .add(batch.data(), batch.tensor::<5>("image").unwrap())
            .unwrap();
    }
    for ((blender, case), offset) in
        blenders.into_iter().zip(cases).zip([[0.5; 3], [-1.0, 0.0, -0.5]])
    {
        let blended = Case::new("image", blender.finish().unwrap());
        let place = blended.volumes_of("image").next().unwrap().info().in_space.unwrap();
        assert_close(&place.step.map(|it| it as f32), &[2.0; 3], 1e-6);
        assert_close(&place.offset.map(|it| it as f32), &offset, 1e-6);
        let expected =
            voxels::<f32>(&whole(&case, ""), "image").into_iter().map(f64::from).collect_vec();
        assert_close(&voxels(&whole(&blended, ""), "image"), &expected, 1e-3);
    }
}

#[test]
fn spacings_and_orientations_that_cannot_hold_are_refused() {
    let known = Known::noise([4; 3], 8);
    let case = Case::new("image", sized(&known, [1.0; 3]));
    assert_fails_with(
        Case::new("image", known.volume).with_spacing([1.0; 3]),
        "lacks a voxel size",
    );
    assert_fails_with(case.clone().with_spacing([1.0; 2]), "needs 3 numbers");
    for side in [0.0, -1.0, f64::NAN, f64::INFINITY] {
        assert_fails_with(case.clone().with_spacing([1.0, side, 1.0]), "not positive");
    }
    assert_fails_with(case.clone().with_spacing([1e-12; 3]), "2^30");
    assert_fails_with(case.oriented("RAS".parse().unwrap()), "how the patient lies");
    for text in ["RLS", "RA", "RASI", "xyz", ""] {
        assert_fails_with(text.parse::<Orientation>(), "no orientation");
    }

    let large =
        Case::new("image", sized(&Known::noise([100; 3], 9), [1.0; 3])).with_spacing([50.0; 3]);
    let crops = RandomCrops::new([large.unwrap()], [2; 3], 1).unwrap();
    assert_fails_with(load_within(TINY_CACHE, crops, &Pipeline::new()), "use a larger cache");
}
