//! The augmentation engine and its steps.

mod alignment;
mod catalogue;
mod folding;
mod fusion;
mod named;
mod plans;
mod randomness;
mod recipes;
mod reference;
mod semantics;
mod values;
mod warps;

use std::ops::Range;

use voxfeed::{Arrays, Image, Seed, io::Element, pipeline::Step, prelude::*};

use self::reference::Cube;
use crate::support::*;

const HEAVY: &str = include_str!("../../../benches/heavy.toml");

/// Empty, a single voxel, 2D, odd, and wide enough for vectors and for several runs.
const SHAPES: [&[usize]; 7] = [
    &[0, 1, 2, 2, 3],
    &[2, 1, 3, 0, 3],
    &[1, 1, 1, 1, 1],
    &[2, 3, 19, 7],
    &[1, 2, 9, 32],
    &[2, 2, 5, 2, 11],
    &[2, 1, 21, 35, 48],
];

fn seeds(numbers: Range<u64>) -> Vec<Seed> {
    numbers.map(Seed::new).collect()
}

fn only(step: impl Into<Step>) -> Pipeline {
    Pipeline::new().then(step)
}

fn upload<T: Element>(shape: &[usize], voxels: &[T]) -> Image {
    Image::upload(&device(), shape, voxels).unwrap()
}

fn image(shape: &[usize], voxels: &[f32]) -> Arrays {
    Arrays::default().with("image", Role::Image, upload(shape, voxels))
}

fn noise(shape: &[usize]) -> Vec<f32> {
    rng(1).random_iter().take(shape.iter().product()).collect()
}

fn get<T: Element>(arrays: &Arrays, name: &str) -> Vec<T> {
    arrays.get(name).unwrap().to_vec().unwrap()
}

fn apply(pipeline: &Pipeline, shape: &[usize], voxels: &[f32]) -> Vec<f32> {
    get(&pipeline.apply(image(shape, voxels), &seeds(0..shape[0] as u64)).unwrap(), "image")
}

/// The key of the kernels of a pipeline's step.
fn key(sample: usize, step: u64) -> Seed {
    Seed::new(sample as u64).child(step).child(u64::MAX)
}

/// The tolerance that every step keeps to.
#[track_caller]
fn assert_agrees(actual: &[f32], expected: &[f64], context: &str) {
    assert_eq!(actual.len(), expected.len(), "{context}");
    for (at, (&actual, expected)) in actual.iter().zip(expected).enumerate() {
        let is_close = (f64::from(actual) - expected).abs() <= 5e-5 + 1e-5 * expected.abs();
        assert!(is_close, "voxel {at} is {actual}, not {expected}, for {context}");
    }
}

/// `expected` is given each channel and the number of its sample.
#[track_caller]
fn check_on(
    pipeline: &Pipeline,
    shape: &[usize],
    voxels: &[f32],
    expected: impl Fn(Cube, usize) -> Cube,
) {
    let channels = Cube::split(shape, voxels).into_iter().enumerate();
    let expected = channels.flat_map(|(number, cube)| expected(cube, number / shape[1]).voxels);
    let context = format!("{shape:?} and\n{}", pipeline.to_toml());
    assert_agrees(&apply(pipeline, shape, voxels), &Vec::from_iter(expected), &context);
}

/// On noise of every shape.
#[track_caller]
fn check(step: impl Into<Step>, expected: impl Fn(Cube) -> Cube) {
    let pipeline = only(step);
    for shape in SHAPES {
        check_on(&pipeline, shape, &noise(shape), |cube, _| expected(cube));
    }
}
