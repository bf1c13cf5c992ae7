//! Scans, HistoPyramids, components and meshes, against plain loops.

mod components;
mod flood;
mod mesh;
mod pyramid;
mod regions;
mod scan;
mod selection;
mod sparse;

use bytemuck::Pod;
use voxfeed::{
    Image,
    io::Element,
    kernels::{DeviceArray, Scratch},
    prelude::*,
};

use crate::support::{device, rng};

/// Around a word, a pyramid's groups and a scan's tiles, and past a look-back's window.
const LENGTHS: [usize; 14] =
    [0, 1, 5, 31, 32, 33, 125, 126, 4001, 8191, 8192, 8193, 32 * 15_625 + 7, 1_200_003];

/// A race on a GPU may show only now and then.
fn repeats() -> usize {
    if device().cuda_index().is_some() { 100 } else { 3 }
}

fn upload<T: Element>(shape: &[usize], values: &[T]) -> Image {
    Image::upload(&device(), shape, values).unwrap()
}

fn list<T: Element>(values: &[T]) -> Image {
    upload(&[1, 1, 1, values.len()], values)
}

fn volume<T: Element>([depth, height, width]: [usize; 3], values: &[T]) -> Image {
    upload(&[1, 1, depth, height, width], values)
}

fn contents<T: Pod>(array: &DeviceArray) -> Vec<T> {
    bytemuck::pod_collect_to_vec(&array.download().unwrap())
}

fn scratch(bytes: usize) -> Scratch {
    Scratch::new(&device().client(), bytes).unwrap()
}

/// `share` of the values are between 1 and `highest`, and the others 0.
fn speckles(len: usize, share: f64, highest: u8, seed: u64) -> Vec<u8> {
    let mut rng = rng(seed);
    (0..len).map(|_| u8::from(rng.random_bool(share)) * rng.random_range(1..=highest)).collect()
}

/// Asserts that two lists are equal, and prints only the first difference.
#[track_caller]
fn assert_same<T: PartialEq + std::fmt::Debug>(
    actual: &[T],
    expected: &[T],
    case: impl std::fmt::Debug,
) {
    assert_eq!(actual.len(), expected.len(), "{case:?}");
    if let Some(at) = actual.iter().zip(expected).position(|(a, b)| a != b) {
        panic!("{case:?}: element {at} is {:?}, not {:?}", actual[at], expected[at]);
    }
}
