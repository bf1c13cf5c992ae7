//! The augmentation of intensities, on one thread.

use rand_distr::StandardNormal;
use voxfeed::{SampleRng, rand::RngExt};

use super::filter::{across_rows, along_rows, gaussian};
use crate::{
    data::{BLUR_CHANCE, BLUR_SIGMAS, BLUR_TRUNCATE, CONTRASTS, NOISES, OFFSETS},
    preset::Preset,
};

pub fn standardise(crop: &mut [f32]) {
    let mean = mean_of(crop, |voxel| voxel);
    let deviation = mean_of(crop, |voxel| (voxel - mean).powi(2)).sqrt();
    let scale = if deviation > 0.0 { deviation.recip() } else { 0.0 };
    crop.iter_mut().for_each(|voxel| *voxel = (*voxel - mean) * scale);
}

/// Short sums in several lanes vectorise, and lose no digits.
fn mean_of(crop: &[f32], term: impl Fn(f32) -> f32) -> f32 {
    let sum = |piece: &[f32]| {
        let (rows, rest) = piece.as_chunks::<16>();
        let mut lanes = [0.0; 16];
        for row in rows {
            lanes.iter_mut().zip(row).for_each(|(lane, &voxel)| *lane += term(voxel));
        }
        lanes.into_iter().chain(rest.iter().map(|&voxel| term(voxel))).map(f64::from).sum::<f64>()
    };
    (crop.chunks(4096).map(sum).sum::<f64>() / crop.len() as f64) as f32
}

pub fn vary(crop: &mut Vec<f32>, preset: &Preset, rng: &mut SampleRng) {
    let (mut contrast, mut offset) = (1.0, 0.0);
    if preset.varies_intensity {
        if rng.random_bool(BLUR_CHANCE) {
            let taps = gaussian(rng.random_range(BLUR_SIGMAS), BLUR_TRUNCATE, 0);
            let ([depth, height, width], all) = (preset.crop, |length| Vec::from_iter(0..length));
            *crop = across_rows(crop, [depth, height * width], &all(depth), &taps);
            *crop = across_rows(crop, [height, width], &all(height), &taps);
            *crop = along_rows(crop, width, &all(width), &taps);
        }
        (contrast, offset) = (rng.random_range(CONTRASTS) as f32, rng.random_range(OFFSETS) as f32);
    }
    let noise = rng.random_range(NOISES) as f32;
    for voxel in crop {
        *voxel = *voxel * contrast + offset + noise * rng.sample::<f32, _>(StandardNormal);
    }
}
