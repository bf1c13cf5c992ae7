//! What is drawn, and how often.

use itertools::Itertools;
use voxfeed::pipeline::{Count, Parameter};

use super::*;
use crate::reference::mean_and_std;

const DRAWS: usize = 4000;

/// What `step` makes of a 0, for many samples.
fn outcomes(step: impl Into<Step>) -> Vec<f32> {
    apply(&only(step), &[DRAWS, 1, 1, 1], &[0.0; DRAWS])
}

fn share(values: &[f32], holds: impl Fn(f32) -> bool) -> f64 {
    values.iter().filter(|&&value| holds(value)).count() as f64 / values.len() as f64
}

/// Within four standard errors.
#[track_caller]
fn assert_share(values: &[f32], expected: f64, holds: impl Fn(f32) -> bool) {
    let (share, error) =
        (share(values, holds), (expected * (1.0 - expected) / values.len() as f64).sqrt());
    assert!((share - expected).abs() <= 4.0 * error, "{share} is not {expected}");
}

#[test]
fn each_distribution_has_its_shape() {
    let uniform = outcomes(BrightnessAdd::new(2.0..6.0));
    assert_share(&uniform, 1.0, |x| (2.0..=6.0).contains(&x));
    assert_share(&uniform, 0.25, |x| x < 3.0);
    assert_share(&outcomes(BrightnessAdd::new(Parameter::log_uniform(0.25..4.0))), 0.5, |x| {
        x < 1.0
    });
    let normal = outcomes(BrightnessAdd::new(Parameter::normal(5.0, 2.0)));
    assert_share(&normal, 0.6827 / 0.9973, |x| (x - 5.0).abs() < 2.0);
    assert_share(&normal, 0.0, |x| (x - 5.0).abs() > 6.0);
    assert_share(
        &outcomes(BrightnessAdd::new(Parameter::choice([1.0, 7.0, 7.0]))),
        1.0 / 3.0,
        |x| x == 1.0,
    );
    assert_share(&outcomes(BrightnessAdd::new(1.0).p(0.3)), 0.3, |x| x == 1.0);
}

#[test]
fn every_turn_and_every_place_of_a_crop_is_equally_likely() {
    let corner =
        only(Rotate90::new().turns(Count::from(0..=3))).then(CropPad::new([1, 1]).position(0.0));
    let turns = apply(&corner, &[DRAWS, 1, 2, 2], &[0.0, 1.0, 2.0, 3.0].repeat(DRAWS));
    let crop = only(CropPad::new([1, 1]).position(0.0..1.0));
    let places = apply(&crop, &[DRAWS, 1, 2, 2], &[0.0, 1.0, 2.0, 3.0].repeat(DRAWS));
    for (values, voxel) in [turns, places].iter().cartesian_product([0.0, 1.0, 2.0, 3.0]) {
        assert_share(values, 0.25, |x| x == voxel);
    }
}

#[test]
fn one_of_fires_one_step_by_its_weight() {
    let inner = OneOf::new().or(BrightnessAdd::new(10.0)).or(BrightnessAdd::new(100.0).p(0.5));
    let values = outcomes(OneOf::new().or(BrightnessAdd::new(1.0)).weighted(3.0, inner).p(0.8));
    for (value, expected) in [(1.0, 0.2), (10.0, 0.3), (100.0, 0.15), (0.0, 0.35)] {
        assert_share(&values, expected, |x| x == value);
    }
}

#[test]
fn a_drawn_value_acts_as_the_same_fixed_one_does() {
    let shape = [8, 1, 6, 7, 8];
    let steps: [fn(Parameter) -> Step; 3] = [
        |sigma| GaussianBlur::new(sigma).into(),
        |scale| LocalContrast::new(scale, 2.0).into(),
        |sigma| Elastic::new(sigma, 1.0).into(),
    ];
    for step in steps {
        let samples = |parameter| apply(&only(step(parameter)), &shape, &noise(&shape));
        let [drawn, narrow, wide] =
            [Parameter::choice([0.5, 1.0]), 0.5.into(), 1.0.into()].map(samples);
        let same = |fixed: &[f32]| {
            drawn.chunks(336).zip(fixed.chunks(336)).filter(|(a, b)| a == b).count()
        };
        assert!(same(&narrow) > 0 && same(&wide) > 0 && same(&narrow) + same(&wide) == 8);
    }
}

#[test]
fn noise_is_normal_white_and_each_images_own() {
    let (shape, zeros) = ([1, 1, 1024, 1024], vec![0.0; 1 << 20]);
    let arrays = image(&shape, &zeros).with("other", Role::Image, upload(&shape, &zeros));
    let arrays = only(GaussianNoise::new(1.0)).apply(arrays, &seeds(0..1)).unwrap();
    let [noise, other] = ["image", "other"].map(|name| get::<f32>(&arrays, name));

    // Each bound is about four standard errors.
    let (mean, std) = mean_and_std(&noise);
    assert!(mean.abs() < 0.004 && (std - 1.0).abs() < 0.003, "{mean}, {std}");
    assert_share(&noise, 0.0455, |x| x.abs() > 2.0);
    for later in [1, 2, 16, 1024].map(|lag| &noise[lag..]).into_iter().chain([&other[..]]) {
        let products = noise.iter().zip(later).map(|(a, b)| a * b).collect_vec();
        assert!(mean_and_std(&products).0.abs() < 0.004);
    }
}
