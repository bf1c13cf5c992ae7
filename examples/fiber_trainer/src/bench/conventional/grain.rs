//! A compass's readings, on one thread. Gradients are computed only at the sites that count.

use std::array::from_fn;

use glam::Vec3;
use itertools::{iproduct, izip};

use super::filter::{across_rows, along_rows, gaussian, reflect};
use crate::{
    compass::{Compass, TRUNCATE, Window, radius},
    eigen::eigen,
};

/// What [`Compass::measure`] gives for the `voxels` of `window`.
pub fn measure(compass: Compass, voxels: &[u8], window: &Window) -> Vec<f32> {
    // A level window then has no gradient at all.
    let voxels =
        Vec::from_iter(voxels.iter().map(|&voxel| f32::from(voxel) - f32::from(voxels[0])));
    match compass {
        Compass::Sheets => sheet_normal(&voxels, window),
        Compass::Tubes { sigma, rho } => {
            let sites = Sites::new(window, radius(rho, TRUNCATE) as i64, 1);
            let weight = |offset: Vec3| (-0.5 * offset.length_squared() / rho.powi(2) as f32).exp();
            let tensor = sites.mean(&sites.gradients(&voxels, sigma, TRUNCATE), weight, |_| 1.0);
            tensor.map(|value| value as f32).into()
        }
    }
}

/// The method and its numbers are those of `voxfeed::analysis::sheet_normals`.
fn sheet_normal(voxels: &[f32], window: &Window) -> Vec<f32> {
    let sites = Sites::new(window, 16, 3);
    let [coarse, fine] = [2.0, 1.0].map(|sigma| sites.gradients(voxels, sigma, 4.0));
    let mut lengths = Vec::from_iter(fine.iter().map(|gradient| gradient.length()));
    let floor = lengths.select_nth_unstable_by(fine.len() / 2, f32::total_cmp).1.max(1e-8);

    let (mut normal, mut confidence) = (Vec3::ZERO, 0.0);
    for round in 0..4 {
        let weight = |offset: Vec3| {
            let along = offset.dot(normal).powi(2);
            (-0.5 * (along / 16.0 + (offset.length_squared() - along) / 576.0)).max(-30.0).exp()
        };
        let [(first, axis), (second, _), _] = eigen(match round {
            0 => sites.mean(&coarse, weight, |_| 1.0),
            _ => sites.mean(&fine, weight, |gradient| gradient.length().max(floor)),
        });
        (normal, confidence) =
            (axis.as_vec3(), if first > 1e-12 { (first - second) / first } else { 0.0 });
    }
    if confidence > 1e-6 {
        normal.extend(confidence as f32).to_array().into()
    } else {
        vec![0.0; 4]
    }
}

/// A lattice around a window's centre.
struct Sites {
    shape: [usize; 3],
    /// Along each axis, the voxel that each site stands for.
    voxels: [Vec<usize>; 3],
    offsets: Vec<f32>,
}

impl Sites {
    fn new(window: &Window, half: i64, spacing: i64) -> Self {
        let offsets = || (-half..=half).map(|site| site * spacing);
        let voxels = from_fn(|axis| {
            offsets()
                .map(|offset| reflect(window.centre[axis] as i64 + offset, window.shape[axis]))
                .collect()
        });
        Self {
            shape: window.shape,
            voxels,
            offsets: offsets().map(|offset| offset as f32).collect(),
        }
    }

    fn gradients(&self, voxels: &[f32], sigma: f64, truncate: f64) -> Vec<Vec3> {
        let ([depth, height, width], [slices, rows, columns]) = (self.shape, &self.voxels);
        let [smooth, derive] = [0, 1].map(|order| gaussian(sigma, truncate, order));
        let [smoothed, derived] = [&smooth, &derive]
            .map(|taps| across_rows(voxels, [depth, height * width], slices, taps));
        let [z, y, x] = [
            (&derived, &smooth, &smooth),
            (&smoothed, &derive, &smooth),
            (&smoothed, &smooth, &derive),
        ]
        .map(|(voxels, in_y, in_x)| {
            along_rows(&across_rows(voxels, [height, width], rows, in_y), width, columns, in_x)
        });
        izip!(z, y, x).map(Vec3::from).collect()
    }

    /// Of the gradients' products, each over its `divisor`, with a `weight` for each offset.
    fn mean(
        &self,
        gradients: &[Vec3],
        weight: impl Fn(Vec3) -> f32,
        divisor: impl Fn(Vec3) -> f32,
    ) -> [f64; 6] {
        let (mut sums, mut total) = ([0.0; 6], 0.0);
        for ((&k, &j, &i), &gradient) in
            iproduct!(&self.offsets, &self.offsets, &self.offsets).zip(gradients)
        {
            let (weight, [z, y, x]) = (weight(Vec3::new(k, j, i)), gradient.to_array());
            let scale = weight / divisor(gradient);
            izip!(&mut sums, [z * z, z * y, z * x, y * y, y * x, x * x])
                .for_each(|(sum, it)| *sum += f64::from(it * scale));
            total += f64::from(weight);
        }
        sums.map(|sum| sum / total)
    }
}
