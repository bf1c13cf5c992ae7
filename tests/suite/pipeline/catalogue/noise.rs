//! Each noise has its distribution.

use std::f64::consts::{PI, SQRT_2};

use super::*;

const SHAPE: &[usize] = &[1, 2, 100, 512];

fn draws(step: impl Into<Step>, level: f32) -> Vec<f64> {
    let [first, second] = of_level(step, SHAPE, level).try_into().unwrap();
    assert_ne!(first.voxels, second.voxels);
    [first.voxels, second.voxels].concat()
}

/// Kolmogorov's test, at a level of 10⁻³. Neighbours must not depend on each other either.
#[track_caller]
fn assert_distributed(draws: &[f64], up_to: impl Fn(f64) -> f64) {
    let count = draws.len() as f64;
    let sorted = draws.iter().copied().sorted_by(f64::total_cmp).enumerate();
    let steps = sorted.coalesce(|a, b| if a.1 == b.1 { Ok(b) } else { Err((a, b)) });
    let gap =
        steps.map(|(rank, x)| ((rank + 1) as f64 / count - up_to(x)).abs()).fold(0.0, f64::max);
    assert!(gap < 1.95 / count.sqrt(), "the distributions are {gap} apart");

    let mean = draws.iter().sum::<f64>() / count;
    let product =
        |lag| draws.iter().zip(&draws[lag..]).map(|(a, b)| (a - mean) * (b - mean)).sum::<f64>();
    assert!((product(1) / product(0)).abs() < 4.0 / count.sqrt());
}

#[test]
fn additive_noise() {
    let added = |noise| {
        draws(AdditiveNoise::new(noise, 2.0), 1.0).iter().map(|x| (x - 1.0) / 2.0).collect_vec()
    };
    assert_distributed(&added(Noise::Uniform), |x| (x + 1.0) / 2.0);
    assert_distributed(&added(Noise::Normal), |x| 0.5 + 0.5 * libm::erf(x / SQRT_2));
    assert_distributed(&added(Noise::Laplace), |x| {
        0.5 + 0.5 * x.signum() * (1.0 - (-x.abs()).exp())
    });
}

#[test]
fn beta_noise() {
    let shares = |alpha: f64, beta: f64| {
        let draws = draws(AdditiveNoise::new(Noise::Beta, 0.5).alpha(alpha).beta(beta), 0.0);
        draws.iter().map(|x| (x + alpha / (alpha + beta)).clamp(0.0, 1.0)).collect_vec()
    };
    assert_distributed(&shares(2.0, 2.0), |x| x * x * (3.0 - 2.0 * x));
    assert_distributed(&shares(0.5, 0.5), |x| 2.0 * x.sqrt().asin() / PI);
    assert_distributed(&shares(30.0, 1.0), |x| x.powi(30));
}

#[test]
fn multiplicative_noise() {
    assert_distributed(&draws(MultiplicativeNoise::new(0.5, 1.5), 4.0), |x| (x - 2.0) / 4.0);
}

#[test]
fn rician_noise() {
    assert_distributed(&draws(RicianNoise::new(2.0), 0.0), |x| 1.0 - (-x * x / 8.0).exp());
    let squares = draws(RicianNoise::new(2.0), 3.0).iter().map(|x| x * x).collect_vec();
    // The square has a mean of ν² + 2σ², and a variance of 4σ²·(ν² + σ²).
    let count = squares.len() as f64;
    assert!((squares.iter().sum::<f64>() / count - 17.0).abs() < 4.0 * (208.0 / count).sqrt());
}

#[test]
fn shot_noise() {
    for mean in [0.05, 1.0, 11.9, 12.0, 300.0] {
        let counts = draws(ShotNoise::new(4.0), mean / 4.0).iter().map(|x| 4.0 * x).collect_vec();
        assert!(counts.iter().all(|count| count.fract() == 0.0 && *count >= 0.0));
        let mean = f64::from(mean);
        let chance = |k: f64| (k * mean.ln() - mean - libm::lgamma(k + 1.0)).exp();
        assert_distributed(&counts, |count| (0..=count as u32).map(f64::from).map(chance).sum());
    }
    assert_eq!(of_level(ShotNoise::new(4.0), &[1, 1, 1, 3], -2.0)[0].voxels, [-2.0; 3]);
}

#[test]
fn salt_and_pepper() {
    let voxels = noise(SHAPE);
    let results =
        Cube::split(SHAPE, &apply(&only(SaltAndPepper::new(0.2).salt(0.25)), SHAPE, &voxels));
    for (before, after) in Cube::split(SHAPE, &voxels).iter().zip(results) {
        let (least, most) = before.extremes();
        assert_often(after.voxels.iter().map(|&x| x == most), 0.05);
        assert_often(after.voxels.iter().map(|&x| x == least), 0.15);
        assert!(
            after.voxels.iter().zip(&before.voxels).all(|(x, old)| [least, most, *old].contains(x))
        );
    }
}
