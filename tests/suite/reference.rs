//! What the kernels compute, in plain `f64`.

use std::{array::from_fn, f64::consts::TAU};

/// Every index of `shape`, in C order.
pub fn indices(shape: [usize; 3]) -> impl Iterator<Item = [usize; 3]> + Clone {
    let [depth, height, width] = shape;
    (0..depth * height * width)
        .map(move |at| [at / width / height, at / width % height, at % width])
}

pub fn positions(
    origin: [f64; 3],
    axes: [[f64; 3]; 3],
    shape: [usize; 3],
) -> impl Iterator<Item = [f64; 3]> {
    indices(shape).map(move |index| {
        from_fn(|dim| {
            origin[dim] + (0..3).map(|axis| index[axis] as f64 * axes[axis][dim]).sum::<f64>()
        })
    })
}

pub fn nearest(position: [f64; 3]) -> [i64; 3] {
    position.map(|coordinate| (coordinate + 0.5).floor() as i64)
}

pub fn trilinear(position: [f64; 3], voxel: impl Fn([i64; 3]) -> f64) -> f64 {
    let corner = |offset: [usize; 3]| {
        let index: [f64; 3] = from_fn(|dim| position[dim].floor() + offset[dim] as f64);
        let weight: f64 = (0..3).map(|dim| 1.0 - (position[dim] - index[dim]).abs()).product();
        weight * voxel(index.map(|index| index as i64))
    };
    indices([2; 3]).map(corner).sum()
}

pub fn mean_and_std(values: &[f32]) -> (f64, f64) {
    let average = |term: &dyn Fn(f64) -> f64| {
        values.iter().map(|&value| term(value.into())).sum::<f64>() / values.len() as f64
    };
    let mean = average(&|value| value);
    (mean, average(&|value| (value - mean).powi(2)).sqrt())
}

pub fn z_score(values: &[f32]) -> Vec<f64> {
    let (mean, std) = mean_and_std(values);
    values
        .iter()
        .map(|&value| if std == 0.0 { 0.0 } else { (f64::from(value) - mean) / std })
        .collect()
}

/// Philox 2×32-10, then Box and Muller.
pub fn normal(index: u32, key: u64) -> f64 {
    let mut counter = [index / 2, (key >> 32) as u32];
    for round in 0..10u32 {
        let product = u64::from(counter[0]) * 0xD256_D193;
        let round_key = (key as u32).wrapping_add(round.wrapping_mul(0x9E37_79B9));
        counter = [(product >> 32) as u32 ^ round_key ^ counter[1], product as u32];
    }
    let [u, v] = counter.map(|bits| (f64::from(bits >> 9) + 0.5) / f64::from(1 << 23));
    (-2.0 * u.ln()).sqrt() * [(TAU * v).cos(), (TAU * v).sin()][index as usize % 2]
}

#[test]
fn the_reference_agrees_with_cases_worked_by_hand() {
    let one_voxel = |index| if index == [0, 0, 0] { 80.0 } else { 0.0 };
    assert_eq!(trilinear([-0.5, 0.25, 0.0], one_voxel), 30.0);
    assert_eq!(nearest([-0.5, 0.5, -0.6]), [0, 1, -1]);
    assert_eq!(z_score(&[1.0, 5.0]), [-1.0, 1.0]);
}
