use super::*;

#[test]
fn bands_of_any_type_and_resolution_are_channels_of_one_array() {
    let red = Known::noise([4, 12, 40], 1);
    let heat = Known::new([4, 12, 40], |[z, y, x]| (z * y) as f32 - 0.25 * x as f32);
    let (coarse, fine) = (Known::noise([4, 6, 20], 2), Known::noise([4, 36, 40], 3));
    let in_mm = |known: &Known<u8>, folder: &tempfile::TempDir, name: &str| {
        let [z, y, x] = known.shape;
        let (dy, dx) = (12.0 / y as f64, 40.0 / x as f64);
        let header = format!(
            "NRRD0004\ntype: uint8\ndimension: 3\nspace: RAS\nsizes: {x} {y} {z}\nspace directions: \
             ({dx},0,0) (0,{dy},0) (0,0,1)\nspace origin: ({},{},0)\nencoding: raw\n\n",
            dx / 2.0,
            dy / 2.0
        );
        std::fs::write(folder.path().join(name), [header.as_bytes(), &known.voxels].concat())
            .unwrap();
        Volume::open(folder.path().join(name)).unwrap()
    };
    let folder = tempfile::TempDir::new().unwrap();
    let bands =
        [heat.volume.clone(), in_mm(&coarse, &folder, "b.nrrd"), in_mm(&fine, &folder, "c.nrrd")];
    let first = Case::new("image", in_mm(&red, &folder, "a.nrrd"));
    let case = bands.into_iter().try_fold(first, Case::channels).unwrap();

    let expected = [
        resampled(&red, red.shape, [1.0; 3]),
        heat.voxels.iter().map(|&it| it.into()).collect(),
        resampled(&coarse, red.shape, [1.0, 0.5, 0.5]),
        resampled(&fine, red.shape, [1.0, 3.0, 1.0]),
    ]
    .concat();
    assert_close(&voxels(&whole(&case, ""), "image"), &expected, 2e-4);

    // A border makes each band follow a route.
    let shift = r#"{ op = "affine", shift = [0, 0, 2], border = "nearest" }"#;
    let shifted =
        expected.chunks(40).flat_map(|row| (0..40usize).map(|x| row[x.saturating_sub(2)]));
    assert_close(&voxels(&whole(&case, shift), "image"), &shifted.collect_vec(), 2e-3);
}

#[test]
fn a_batch_mixes_stacked_files_with_files_of_several_channels() {
    let row = |values: &[u8]| Volume::from_vec(&[1, 2], values.into()).unwrap();
    let stacked =
        Case::new("image", row(&[1, 2])).channels(row(&[3, 4]).with_nodata(4).unwrap()).unwrap();
    let joint = Case::new(
        "image",
        Volume::from_vec_with_channels(&[2, 1, 2], vec![5i16, 6, 7, 8]).unwrap(),
    );
    let grid = Grid::of_cases([stacked, joint], [1, 2], [0; 2]).unwrap();
    let arrays = load_all(grid, &Pipeline::new()).unwrap().arrays;
    assert_eq!(voxels::<f32>(&arrays, "image"), [1.0, 2.0, 3.0, 0.0, 5.0, 6.0, 7.0, 8.0]);
    assert_eq!(voxels::<u8>(&arrays, "image.valid"), [1, 1, 1, 0, 1, 1, 1, 1]);
}

#[test]
fn a_band_must_fit_its_array() {
    let case = Case::new("image", Known::noise([2, 3, 4], 1).volume);
    assert_fails_with(
        case.clone().channels(Volume::from_vec(&[3, 4], vec![0u8; 12]).unwrap()),
        "its axes",
    );
    assert_fails_with(case.channels(Known::noise([2, 3, 9], 1).volume), "does not line up");
}
