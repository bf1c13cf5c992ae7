//! The sampling kernel against the reference.

use std::fmt::Debug;

use half::f16;
use voxfeed::{DataType, Values, io::Element, prelude::*};

use crate::{
    reference::{self, indices, nearest, positions},
    support::*,
};

/// `f32` rounding of values up to 255.
const TOLERANCE: f64 = 1e-4;
const IDENTITY: [[f64; 3]; 3] = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];

fn trilinear(known: &Known<u8>, positions: impl Iterator<Item = [f64; 3]>) -> Vec<f64> {
    positions
        .map(|position| reference::trilinear(position, |index| known.at(index).into()))
        .collect()
}

#[test]
fn random_frames_match_the_reference_across_bricks_and_edges() {
    let known = Known::noise([70, 45, 101], 1);
    let (mut sampler, mut rng) = (sampler(ROOMY_CACHE), rng(2));
    for case in 0..150 {
        let shape = [(); 3].map(|()| [1, 2, 7, 19, 60][rng.random_range(0..5)]);
        let scale = [0.3, 1.0, 1.0, 2.5][case % 4];
        let axes = random_axes(&mut rng).map(|axis| axis.map(|step| step * scale));
        let origin = known.shape.map(|length| rng.random_range(-8.0..length as f64 + 8.0));
        let crop = [Crop::oriented(&known.volume, origin, axes, shape)];

        let blended = sampler.sample(&crop, Values::Float).unwrap().to_vec().unwrap();
        assert_close(&blended, &trilinear(&known, positions(origin, axes, shape)), TOLERANCE);
        let expected: Vec<u8> =
            positions(origin, axes, shape).map(|position| known.at(nearest(position))).collect();
        assert!(
            sampler.sample(&crop, Values::Stored).unwrap().to_vec::<u8>().unwrap() == expected,
            "case {case}"
        );
    }
}

#[test]
fn every_type_is_copied_exactly_and_blended_as_float() {
    fn check<T: Element + PartialEq + Debug>(convert: fn(u8) -> T, widen: fn(T) -> f64) {
        let mut rng = rng(3);
        let known = Known::new([20, 35, 37], |_| convert(rng.random()));
        let mut sampler = sampler(ROOMY_CACHE);
        let (origin, shape) = ([-1.0, -2.0, -3.0], [23, 39, 43]);
        let whole = sampler
            .sample(&[Crop::aligned(&known.volume, [-1, -2, -3], shape)], Values::Stored)
            .unwrap();
        let expected: Vec<T> = positions(origin, IDENTITY, shape)
            .map(|position| known.at(nearest(position)))
            .collect();
        assert!(whole.to_vec::<T>().unwrap() == expected, "{}", T::DATA_TYPE);

        let origin = origin.map(|index| index + 0.25);
        let blended = sampler
            .sample(&[Crop::oriented(&known.volume, origin, IDENTITY, shape)], Values::Float)
            .unwrap();
        let expected: Vec<f64> = positions(origin, IDENTITY, shape)
            .map(|position| reference::trilinear(position, |index| widen(known.at(index))))
            .collect();
        let largest = expected.iter().fold(0.0, |largest, value| value.abs().max(largest));
        assert_close(&blended.to_vec().unwrap(), &expected, largest * 1e-6);
    }
    check(|byte| byte as i8, f64::from);
    check(|byte| u16::from(byte) * 257, f64::from);
    check(|byte| i16::from(byte as i8) * 255, f64::from);
    check(|byte| u32::MAX - u32::from(byte), f64::from);
    check(|byte| i32::from(byte as i8) << 20, f64::from);
    check(|byte| u64::MAX - u64::from(byte), |value| value as f64);
    check(|byte| i64::MIN + i64::from(byte), |value| value as f64);
    check(|byte| f16::from(byte) / f16::PI, f64::from);
    check(|byte| f32::from(byte) / -7.0, f64::from);
    check(|byte| f64::from(byte) / 7.0, |value| value);
}

#[test]
fn labels_widen_without_passing_through_floats() {
    fn label<T: Element, Wide: Element>(id: T) -> Vec<Wide> {
        let volume = Volume::from_vec(&[1, 2], vec![T::zeroed(), id]).unwrap();
        let between = Crop::oriented(&volume, [0.0, 0.6], [[1.0, 0.0], [0.0, 1.0]], [1, 1]);
        sampler(TINY_CACHE).sample(&[between], Values::Label).unwrap().to_vec().unwrap()
    }
    assert_eq!(label::<u8, i32>(255), [255]);
    assert_eq!(label::<i16, i32>(-7), [-7]);
    assert_eq!(label::<u32, i64>(u32::MAX - 1), [i64::from(u32::MAX) - 1]);
    assert_eq!(label::<u64, u64>(u64::MAX - 1), [u64::MAX - 1]);
}

#[test]
fn one_launch_serves_boxes_and_frames_of_several_volumes() {
    let (first, second) = (Known::noise([40; 3], 4), Known::noise([33, 50, 20], 5));
    let (shape, axes) = ([9, 11, 13], random_axes(&mut rng(6)));
    let crops = [
        Crop::aligned(&first.volume, [30, -3, 25], shape),
        Crop::oriented(&second.volume, [16.5, 30.2, 9.9], axes, shape),
        Crop::oriented(&first.volume, [20.1; 3], axes, shape).interpolation(Interpolation::Nearest),
    ];
    let mut sampler = sampler(ROOMY_CACHE);
    let batch = sampler.sample(&crops, Values::Float).unwrap();

    let mut expected = trilinear(&first, positions([30.0, -3.0, 25.0], IDENTITY, shape));
    expected.extend(trilinear(&second, positions([16.5, 30.2, 9.9], axes, shape)));
    expected.extend(
        positions([20.1; 3], axes, shape).map(|position| f64::from(first.at(nearest(position)))),
    );
    assert_close(&batch.to_vec().unwrap(), &expected, TOLERANCE);
    assert_eq!((batch.shape(), sampler.statistics().launches), (vec![3, 1, 9, 11, 13], 1));
}

#[test]
fn volumes_of_different_types_share_a_batch() {
    let bytes = Volume::from_vec(&[1, 2], vec![1u8, 2]).unwrap();
    let words = Volume::from_vec(&[1, 2], vec![-300i16, 400]).unwrap();
    let crops = [&bytes, &words].map(|volume| Crop::aligned(volume, [0, 0], [1, 2]));
    let mut sampler = sampler(TINY_CACHE);
    assert_eq!(
        sampler.sample(&crops, Values::Float).unwrap().to_vec::<f32>().unwrap(),
        [1.0, 2.0, -300.0, 400.0]
    );
    assert_fails_with(sampler.sample(&crops, Values::Stored), "uint8 and int16");
}

#[test]
fn channels_are_sampled_at_the_same_positions() {
    let channels = [7, 8, 9].map(|seed| Known::noise([34, 35, 36], seed));
    let voxels = channels.iter().flat_map(|known| known.voxels.clone()).collect();
    let volume = Volume::from_vec::<u8>(&[3, 34, 35, 36], voxels).unwrap();
    let (origin, axes, shape) = ([28.3, 29.1, 30.7], random_axes(&mut rng(10)), [5, 6, 7]);
    let image = sampler(ROOMY_CACHE)
        .sample(&[Crop::oriented(&volume, origin, axes, shape)], Values::Float)
        .unwrap();
    let expected: Vec<f64> = channels
        .iter()
        .flat_map(|known| trilinear(known, positions(origin, axes, shape)))
        .collect();
    assert_close(&image.to_vec().unwrap(), &expected, TOLERANCE);
}

#[test]
fn a_2d_image_is_sampled_bilinearly() {
    let known = Known::noise([1, 300, 520], 11);
    let image = Volume::from_vec(&[300, 520], known.voxels.clone()).unwrap();
    let crop = Crop::oriented(&image, [-20.5, 130.25], [[0.8, -0.6], [0.6, 0.8]], [201, 333]);
    let sampled = sampler(ROOMY_CACHE).sample(&[crop], Values::Float).unwrap();
    let positions = positions(
        [0.0, -20.5, 130.25],
        [[0.0; 3], [0.0, 0.8, -0.6], [0.0, 0.6, 0.8]],
        [1, 201, 333],
    );
    assert_eq!(sampled.shape(), [1, 1, 201, 333]);
    assert_close(&sampled.to_vec().unwrap(), &trilinear(&known, positions), TOLERANCE);
}

#[test]
fn an_almost_empty_array_of_100_000_cubed_is_as_exact_at_70_000_as_at_7() {
    let known = Known::noise([50; 3], 12);
    let zarr = RawZarr::new([100_000; 3], [50; 3], 9);
    zarr.put("0.0.0", &known.voxels);
    zarr.put("1400.1400.1400", &known.voxels);
    let (axes, shape) = (random_axes(&mut rng(13)), [24; 3]);
    let crops =
        [7.3, 70_007.3].map(|origin| Crop::oriented(&zarr.open(), [origin; 3], axes, shape));
    let sampled: Vec<f32> =
        sampler(ROOMY_CACHE).sample(&crops, Values::Float).unwrap().to_vec().unwrap();

    let or_fill = |index| if known.at(index) == 0 { 9.0 } else { f64::from(known.at(index)) };
    let expected: Vec<f64> = positions([7.3; 3], axes, shape)
        .map(|position| reference::trilinear(position, or_fill))
        .collect();
    assert!(
        expected.iter().any(|&value| value > 100.0)
            && expected.iter().any(|&value| (value - 9.0).abs() < 1e-9)
    );
    sampled.chunks(expected.len()).for_each(|crop| assert_close(crop, &expected, TOLERANCE));
}

#[test]
fn a_nan_stays_in_its_own_voxel_of_a_box() {
    let known = Known::new([3; 3], |index| if index == [1; 3] { f32::NAN } else { 1.0 });
    let image = sampler(TINY_CACHE)
        .sample(&[Crop::aligned(&known.volume, [0; 3], [3; 3])], Values::Float)
        .unwrap();
    let is_nan = image.to_vec::<f32>().unwrap().into_iter().map(f32::is_nan);
    assert!(is_nan.eq(indices([3; 3]).map(|index| index == [1; 3])));
}

#[test]
fn empty_crops_and_empty_volumes_are_served() {
    let mut sampler = sampler(TINY_CACHE);
    let volume = Volume::from_vec(&[0, 4, 4], Vec::<u8>::new()).unwrap();
    let nothing =
        sampler.sample(&[Crop::aligned(&volume, [0; 3], [2, 0, 2])], Values::Float).unwrap();
    assert_eq!((nothing.shape(), nothing.to_vec::<f32>().unwrap()), (vec![1, 1, 2, 0, 2], vec![]));
    let fill =
        sampler.sample(&[Crop::aligned(&volume, [0; 3], [1, 1, 2])], Values::Stored).unwrap();
    assert_eq!((fill.data_type(), fill.to_vec::<u8>().unwrap()), (DataType::U8, vec![0, 0]));
}

#[test]
fn bad_requests_name_their_cause() {
    let volume = Volume::from_vec(&[1; 3], vec![1f32]).unwrap();
    let mut sampler = sampler(TINY_CACHE);
    let mut check =
        |crops: &[Crop], values, cause| assert_fails_with(sampler.sample(crops, values), cause);
    let cube = |length| Crop::aligned(&volume, [0; 3], [length; 3]);
    check(&[], Values::Float, "at least one crop");
    check(&[cube(2), cube(3)], Values::Float, "[1, 2, 2, 2] and [1, 3, 3, 3]");
    check(&[cube(100_000)], Values::Float, "limit of 2^31 voxels");
    check(&[cube(1)], Values::Label, "labels must be integers");
    check(&[Crop::aligned(&volume, [0; 2], [1; 2])], Values::Float, "a 2D crop");
    check(&[Crop::aligned(&volume, [i64::MIN; 3], [1; 3])], Values::Float, "limit of 2^30");
    check(&[Crop::oriented(&volume, [0.0; 3], [[f64::NAN; 3]; 3], [1; 3])], Values::Float, "NaN");
    check(
        &[Crop::oriented(&volume, [0.0; 3], [[99.0; 3]; 3], [1000; 3])],
        Values::Float,
        "too many bricks",
    );
}
