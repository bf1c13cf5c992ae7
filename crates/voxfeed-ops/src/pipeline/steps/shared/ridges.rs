//! The Hessian at several scales, by which ridges are found.

use std::f64::consts::FRAC_1_SQRT_2;

use super::{
    gaussian::{Gaussian, MAX_SIGMA},
    separable::Filters,
};
use crate::pipeline::custom::*;

pub const SIGMAS: [f64; 5] = [1.0, 3.0, 5.0, 7.0, 9.0];

const MAX_SCALES: usize = 64;

/// The Gaussian of each of a Hessian's two derivatives, which each do half of the blur.
pub fn half_gaussian(sigma: f64) -> Gaussian {
    let half = FRAC_1_SQRT_2 * sigma;
    // A narrow Gaussian has so few taps that the last of 8 deviations still counts.
    Gaussian::new([half; 3], if sigma > 1.0 { 8.0 } else { 8.0 + 0.5 / half })
}

/// The upper triangle of the Hessian of `x`.
pub fn hessian(step: &mut Recorder, x: Node, halves: &Filters<Gaussian>) -> Result<Vec<Node>> {
    let gradient = halves.along_each(step, x, |gaussian, axis| gaussian.derivative(axis))?;
    let mut entries = Vec::new();
    for (row, &part) in (3 - gradient.len()..).zip(&gradient) {
        for column in row..3 {
            entries.push(halves.map(|gaussian| gaussian.derivative(column)).on(step, part)?);
        }
    }
    Ok(entries)
}

pub fn check_scales(sigmas: &[f64]) -> Result<(), String> {
    if (1..=MAX_SCALES).contains(&sigmas.len())
        && sigmas.iter().all(|it| (0.1..=MAX_SIGMA).contains(it))
    {
        return Ok(());
    }
    Err(format!("sigmas must be 1 to {MAX_SCALES} numbers from 0.1 to {MAX_SIGMA}"))
}

/// The sign that makes a ridge's curvature positive, which is where ridges are sought.
pub fn sign(is_dark: bool) -> f64 {
    if is_dark { 1.0 } else { -1.0 }
}
