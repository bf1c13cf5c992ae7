use itertools::Itertools;
use voxfeed::{Arrays, Role, Seed, pipeline::Transform};

use super::*;
use crate::reference::indices;

const SEQUENCE: &str = include_str!("../../../examples/features/recipe.toml");

/// A bright square in each channel.
fn square(channels: usize) -> Image {
    let pixel = |[_, y, x]: [usize; 3]| {
        if [y, x].iter().all(|at| (20..44).contains(at)) { 200f32 } else { 0.0 }
    };
    let pixels = indices([channels, 64, 64]).map(pixel).collect_vec();
    Image::upload(&device(), &[1, channels, 64, 64], &pixels).unwrap()
}

#[test]
fn a_sequence_shares_its_intermediates_and_returns_what_is_named() {
    let pipeline = Pipeline::from_toml(SEQUENCE).unwrap();
    assert_eq!(Pipeline::from_toml(&pipeline.to_toml()).unwrap().to_toml(), pipeline.to_toml());
    let arrays = Arrays::default().with("colour", Role::Image, square(3));
    let launches = pipeline.explain(&arrays).unwrap();
    let filters = launches.iter().filter(|it| it.what == "separable filter").map(|it| it.steps[0]);
    assert_eq!(filters.collect_vec(), ["gaussian_blur", "sobel", "sobel", "harris", "peaks"]);
    assert_eq!(launches.iter().filter(|launch| launch.what == "contours").count(), 1);

    let results = pipeline.apply(arrays, &[Seed::new(0)]).unwrap();
    assert_eq!(
        results.iter().map(|(name, ..)| name).join(" "),
        "colour blurred gradient edges corner_response corners contours contours.points outlines"
    );
    let corners = rows(results.get("corners").unwrap());
    let nearest =
        |at: f64| [20.0, 43.0].iter().position(|corner| (at - corner).abs() <= 2.0).unwrap();
    let corners = corners.iter().map(|row| [row[2], row[3]].map(nearest)).sorted();
    assert_eq!(corners.collect_vec(), [[0, 0], [0, 1], [1, 0], [1, 1]]);
    let contours = rows(results.get("contours").unwrap());
    assert_eq!(contours.iter().map(|row| row[5]).collect_vec(), [0.0, 1.0], "a ring and its hole");
}

#[test]
fn a_list_has_no_cap() {
    let dots = indices([1, 601, 601]).map(|[_, y, x]| (y % 2 * (x % 2)) as u8).collect_vec();
    let dots = Image::upload(&device(), &[1, 1, 601, 601], &dots).unwrap();
    for step in [
        Peaks::new().p(1.0),
        Contours::new().into(),
        RegionProperties::new().into(),
        Polylines::new().into(),
    ] {
        assert_eq!(apply(step, &dots).unwrap().shape()[2], 90_000);
    }
}

#[test]
fn samples_have_their_own_draws_and_those_that_do_not_fire_stay() {
    let mut dots = vec![0f32; 32 * 81];
    dots.iter_mut().skip(40).step_by(81).for_each(|dot| *dot = 1.0);
    let dots = Image::upload(&device(), &[32, 1, 9, 9], &dots).unwrap();
    for (footprint, sizes) in [(Footprint::Box, [1, 9, 25]), (Footprint::Ball, [1, 5, 13])] {
        let dilated =
            values(&apply(Dilate::new().footprint(footprint).radius(1..=2).p(0.7), &dots).unwrap());
        let found =
            dilated.chunks(81).map(|sample| sample.iter().sum::<f32>() as u32).sorted().dedup();
        assert_eq!(found.collect_vec(), sizes);
    }
}

#[test]
fn a_nan_stays_in_its_channel() {
    let mut pixels = (0..128).map(|at| (at * 37 % 64) as f32).collect_vec();
    let clean = Image::upload(&device(), &[1, 1, 8, 8], &pixels[64..]).unwrap();
    (pixels[3], pixels[9]) = (f32::NAN, f32::INFINITY);
    let spoilt = Image::upload(&device(), &[1, 2, 8, 8], &pixels).unwrap();
    for step in [
        Equalize::new().p(1.0),
        Clahe::new().into(),
        ThresholdOtsu::new().into(),
        Canny::new(1.0, 2.0).into(),
    ] {
        let [spoilt, clean] =
            [&spoilt, &clean].map(|image| values(&apply(step.clone(), image).unwrap()));
        assert_eq!(spoilt[64..], clean);
    }
}

#[test]
fn what_makes_no_sense_is_named() {
    let (flat, volume) =
        (square(1), Image::upload(&device(), &[1, 1, 2, 2, 2], &[1u8; 8]).unwrap());
    assert_fails_with(apply(Sobel::new().axis(Along::Z), &flat), "no z axis");
    assert_fails_with(apply(RgbToGrey::new(), &flat), "3 or 4 channels, not 1");
    assert_fails_with(apply(Eigenvalues::new(), &flat), "has 3 channels, not 1");
    assert_fails_with(apply(Threshold::new(1.0).p(0.5), &flat), "must fire for every sample");
    assert_fails_with(apply(Erode::new().radius(17), &flat), "at most 16");
    assert_fails_with(apply(Peaks::new().min_distance(1..=2), &flat), "same for every sample");
    assert_fails_with(apply(Sato::new().sigmas([f64::NAN]), &flat), "sigmas must be");
    assert_fails_with(apply(ConnectedComponents::new().connectivity(6), &flat), "not 6 in 2D");
    assert_fails_with(apply(Contours::new(), &volume), "need a 2D image");
    assert_fails_with(apply(Thin::new().methods([Thinning::GuoHall]), &volume), "only 2D");
    let plan =
        Pipeline::new().then(Peaks::new()).then(Laplace::new()).plan(&[Seed::new(0)]).unwrap();
    assert_fails_with(plan.apply_to(flat, Role::Image), "is a list");
}

#[test]
fn a_loader_delivers_masks_fields_and_lists_as_tensors() {
    let volume = Volume::from_vec(&[2, 5], vec![0u8, 9, 9, 9, 9, 0, 9, 9, 9, 9]).unwrap();
    let crops = RandomCrops::new([Case::new("ct", volume)], [2, 5], 2).unwrap();
    let pipeline = Pipeline::new()
        .then(ThresholdOtsu::new().named(["mask"]))
        .then(DistanceTransform::new().named(["depth"]))
        .then(RegionProperties::new().named(["regions"]))
        .then(Peaks::new().on(["ct"]).named(["none"]));
    let loader = DataLoader::builder(crops).batch_size(2).pipeline(pipeline).build(&burn_device());
    let batch = loader.unwrap().iter().next().unwrap().unwrap();
    let mask = batch.labels::<4>("mask").unwrap().into_data();
    assert_eq!(mask.iter::<i32>().collect_vec(), [0, 1, 1, 1, 1].repeat(4));
    assert_eq!(floats(batch.tensor::<4>("depth").unwrap()), [0.0, 1.0, 2.0, 3.0, 4.0].repeat(4));
    let regions = batch.tensor::<4>("regions").unwrap().into_data().iter::<f64>().collect_vec();
    assert_eq!(regions[10..], [1.0, 0.0, 1.0, 8.0, 0.0, 1.0, 2.0, 5.0, 0.5, 2.5]);
    assert_eq!(batch.tensor::<4>("none").unwrap().dims(), [1, 1, 0, 5]);
}
