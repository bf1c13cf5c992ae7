//! Every registered step gives the same result by tiles as on the whole array, or is refused by name.

use voxfeed::Apply;

use super::*;
use crate::tiling::{applied, assert_alike};

/// The steps that need the whole array at once, or another array beside it.
const REFUSED: &str = "affine bias_field canny channel_misalignment clahe connected_components contours crop_pad \
    distance_transform downsample draw_contours elastic fda fill_holes flip foreground_crop foreground_dropout \
    from_pseudo_2d gibbs_ringing histogram_matching low_resolution medial_surface object_dropout peaks \
    pixel_distribution_adaptation plasma_brightness_contrast plasma_shadow polylines prune_spurs \
    random_resized_crop region_properties remove_components resize rotate90 sheet_compression smear \
    strip_geometry thick_slice thin to_pseudo_2d transpose zoom_blur";
/// Statistics are summed in another order, and so differ in their last bit.
const TOLERANCE: f64 = 2e-6;

/// The first array of `case` as a volume, and whether it holds ids.
fn volume_of(case: &Case, shape: &[usize], voxels: &[f32]) -> (Volume, bool) {
    let arrays = case.upload(&device(), shape, voxels).unwrap();
    let (_, role, image) = arrays.iter().next().unwrap();
    let shape = &image.shape()[1..];
    let volume = match image.data_type() {
        DataType::F32 => Volume::from_vec_with_channels(shape, image.to_vec::<f32>().unwrap()),
        DataType::I16 => Volume::from_vec_with_channels(shape, image.to_vec::<i16>().unwrap()),
        _ => Volume::from_vec_with_channels(shape, image.to_vec::<u8>().unwrap()),
    };
    (volume.unwrap(), matches!(role, Role::Label | Role::Mask))
}

/// Compares all steps that suit `shape`, and gives the names of those that are refused.
fn check_all(shape: &[usize], tile: &[usize], voxels: &[f32]) -> Vec<String> {
    let is_refused = |case: &Case| {
        // Colours start from one channel.
        let shape =
            [&[1, if case.name.contains("rgb") { 1 } else { shape[1] }], &shape[2..]].concat();
        let (volume, is_labels) = volume_of(case, &shape, &voxels[..shape.iter().product()]);
        let plan = case.pipeline(tile.len(), "").unwrap().plan(&seeds(0..1)).unwrap();
        let apply = || Apply::new(&volume, &plan).labels(is_labels);
        match applied(apply().tile(tile)) {
            Ok(tiled) => assert_alike(&tiled, &applied(apply()).unwrap(), TOLERANCE, &case.name),
            Err(error) => {
                let names = |step: &str| {
                    case.name == step || case.before.iter().any(|it| it.contains(step))
                };
                assert!(error.to_string().split(": ").any(names), "{}: {error}", case.name);
                return true;
            }
        }
        false
    };
    let cases = cases().into_iter().filter(|case| tile.len() == 2 || !case.is_2d);
    cases.filter(is_refused).map(|case| case.name).sorted().collect()
}

#[test]
fn images_of_two_channels_in_tiles_of_whole_vectors() {
    let shape = [1, 2, 45, 96];
    assert_eq!(
        check_all(&shape, &[13, 32], &noise(&shape)),
        REFUSED.split_whitespace().collect_vec()
    );
}

#[test]
fn odd_volumes_in_odd_tiles() {
    let shape = [1, 1, 19, 21, 45];
    let refused = check_all(&shape, &[7, 12, 23], &noise(&shape));
    assert!(
        refused.iter().all(|name| REFUSED.split_whitespace().contains(&name.as_str())),
        "{refused:?}"
    );
}

#[test]
fn missing_voxels_alone_and_in_a_hole_that_is_wider_than_a_tile() {
    let (shape, mut voxels) = ([1, 1, 70, 96], noise(&[70, 96]));
    voxels.iter_mut().take(20 * 96).step_by(7).for_each(|voxel| *voxel = f32::NAN);
    (25..44).for_each(|row| voxels[row * 96 + 20..][..50].fill(f32::NAN));
    assert_eq!(check_all(&shape, &[9, 32], &voxels), REFUSED.split_whitespace().collect_vec());
}
