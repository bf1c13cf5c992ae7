//! Decoding on the device, against the host's decoders and plain loops.

mod custom;
mod dlpack;
pub mod files;
mod filters;
mod streams;
mod volumes;

use voxfeed::{Image, kernels::DeviceArray, prelude::*};

use crate::support::device;

#[derive(Clone, Copy, Debug)]
enum Content {
    Constant,
    Smooth,
    /// Short stretches that repeat, near and far.
    Repetitive,
    Noise,
}

const CONTENTS: [Content; 4] =
    [Content::Constant, Content::Smooth, Content::Repetitive, Content::Noise];

impl Content {
    fn bytes(self, len: usize, rng: &mut SampleRng) -> Vec<u8> {
        let mut bytes: Vec<u8> = Vec::with_capacity(len);
        let (first, mut distance) = (rng.random(), 1);
        for at in 0..len {
            if rng.random_bool(0.05) {
                distance = 1 + rng.random_range(0..=at) % (1 << rng.random_range(0..16));
            }
            bytes.push(match self {
                Self::Constant => first,
                Self::Smooth => first.wrapping_add((at / 37) as u8) ^ rng.random_range(0..2),
                Self::Repetitive if distance <= at && rng.random_bool(0.95) => bytes[at - distance],
                Self::Repetitive | Self::Noise => rng.random(),
            });
        }
        bytes
    }
}

/// Cuts, flips, overwrites or lengthens `bytes`, and leaves at least one.
fn damage(bytes: &mut Vec<u8>, rng: &mut SampleRng) {
    // Headers and first codes are short, and would seldom be hit.
    let reach = if rng.random_bool(0.3) { bytes.len().min(24) } else { bytes.len() };
    let at = rng.random_range(0..reach);
    match rng.random_range(0..5) {
        0 => bytes.truncate(at + 1),
        1 => bytes[at] ^= 1 << rng.random_range(0..8),
        2 => bytes[at..].iter_mut().take(8).for_each(|byte| *byte = rng.random()),
        3 => bytes[at..].fill(if rng.random() { 0 } else { 255 }),
        _ => bytes.insert(at, rng.random()),
    }
}

fn upload(bytes: &[u8]) -> DeviceArray {
    Image::upload(&device(), &[1, 1, 1, bytes.len()], bytes).unwrap().into_array()
}

fn download(array: &DeviceArray) -> Vec<u8> {
    array.download().unwrap().to_vec()
}
