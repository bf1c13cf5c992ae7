use super::*;
use crate::reference::{mean_and_std, z_score};

#[test]
fn a_crop_is_normalised_by_its_whole_case_channel_by_channel() {
    let (first, second) =
        (Known::noise([5, 70, 33], 1), Known::new([5, 70, 33], |[z, y, _]| (z * y) as f32 - 40.0));
    let case = Case::new("image", first.volume.clone()).channels(second.volume.clone()).unwrap();
    let case = case.normalized(Intensities::by_case()).unwrap();
    let bytes = first.voxels.iter().map(|&it| f32::from(it)).collect_vec();
    let scores = [z_score(&bytes), z_score(&second.voxels)];

    // The crop is deeper than the case, and so is padded.
    let batch =
        load_all(RandomCrops::new([case], [7, 4, 4], 1).unwrap(), &Pipeline::new()).unwrap();
    let [_, top, left] = batch.data[0].origin.map(|at| at as usize);
    let expected = scores.iter().flat_map(|scores| {
        indices([7, 4, 4]).map(|[z, y, x]| {
            if z % 6 == 0 { 0.0 } else { scores[((z - 1) * 70 + top + y) * 33 + left + x] }
        })
    });
    assert_close(&voxels(&batch.arrays, "image"), &expected.collect_vec(), 1e-6);
}

#[test]
fn zeros_missing_voxels_and_what_is_held_out_enter_no_statistic() {
    let volume = Volume::from_vec(&[1, 7], vec![0i16, 10, -1, 30, 0, 20, 9000])
        .unwrap()
        .with_nodata(-1)
        .unwrap();
    let case = Case::new("image", volume).normalized(Intensities::by_case_nonzero()).unwrap();
    let arrays = whole(&case.region([0, 0], [1, 6]).unwrap(), "");
    let score = 10.0 / mean_and_std(&[10.0, 20.0, 30.0]).1;
    assert_close(&voxels(&arrays, "image"), &[0.0, -score, 0.0, score, 0.0, 0.0], 1e-6);
    assert_eq!(voxels::<u8>(&arrays, "image.valid"), [1, 1, 0, 1, 1, 1]);
}

#[test]
fn wide_values_keep_their_detail_and_a_constant_gives_zeros() {
    let normalised = |volume: voxfeed::io::Result<Volume>| {
        let case = Case::new("image", volume.unwrap()).normalized(Intensities::by_case()).unwrap();
        voxels::<f32>(&whole(&case, ""), "image")
    };
    assert_eq!(
        normalised(Volume::from_vec(&[1, 2], vec![(1i64 << 40) + 1, (1 << 40) + 3])),
        [-1.0, 1.0]
    );
    assert_eq!(normalised(Volume::from_vec(&[1, 3], vec![0.1f32, f32::NAN, 0.1])), [0.0; 3]);
}

#[test]
fn a_window_clamps_before_resampling_and_leaves_infinities_missing() {
    let scan = Volume::from_vec(&[1, 4], vec![-1000.0f32, 3000.0, 50.0, f32::INFINITY]).unwrap();
    let window = Intensities::fixed([([-100.0, 200.0], 50.0, 50.0)]).unwrap();
    let case =
        Case::new("image", scan.with_voxel_size([1.0; 2]).unwrap()).normalized(window).unwrap();
    let arrays = whole(&case, "");
    assert_eq!(voxels::<f32>(&arrays, "image"), [-3.0, 3.0, 0.0, 0.0]);
    assert_eq!(voxels::<u8>(&arrays, "image.valid"), [1, 1, 1, 0]);
    let doubled = voxels::<f32>(&whole(&case.with_spacing([1.0, 0.5]).unwrap(), ""), "image");
    assert_eq!(doubled[..3], [-3.0, -1.5, 1.5]);
}

#[test]
fn a_collections_z_score_is_that_of_all_its_voxels() {
    let case = |row: [u8; 2]| Case::new("image", Volume::from_vec(&[1, 2], row.into()).unwrap());
    let cases = [case([1, 1]), case([1, 201])];
    let intensities = CollectionStatistics::of(&cases, None, &device()).unwrap().z_score().unwrap();
    let last = whole(&cases[1].clone().normalized(intensities).unwrap(), "");
    assert_close(&voxels(&last, "image"), &z_score(&[1.0, 1.0, 1.0, 201.0])[2..], 1e-6);
}

#[test]
fn numbers_that_do_not_fit_are_refused() {
    let (window, case) = ([0.0, 1.0], Case::new("image", Known::noise([2; 3], 1).volume));
    let two = Intensities::fixed([(window, 0.0, 1.0); 2]).unwrap();
    assert_fails_with(case.normalized(two), "it has 1 channels, but the normalisation is for 2");
    for numbers in [([1.0, 0.0], 0.0, 1.0), (window, f64::NAN, 1.0), (window, 0.0, -1.0)] {
        assert_fails_with(Intensities::fixed([numbers]), "cannot normalise");
    }
}
