//! The catalogue of transforms: what holds for all, and each one against its definition.

mod by_tiles;
mod channel_lists;
mod dropout;
mod every_geometry;
mod every_step;
mod every_value;
mod filters;
mod geometry;
mod intensity;
mod labels;
mod neighbours;
mod noise;
mod per_channel;
mod refusals;
mod resize;

use std::array::from_fn;

use itertools::Itertools;
use voxfeed::{DataType, analysis};
use voxfeed_benches::Case;

use super::*;
use crate::reference::indices;

/// Each array's name, role, shape and values.
type Results = Vec<(String, Role, Vec<usize>, Vec<f64>)>;

/// One use of each step.
pub fn cases() -> Vec<Case> {
    let all = [Case::all().unwrap(), Case::read(include_str!("analysis.toml")).unwrap()].concat();
    // At the benchmark's sizes, a crop would be nearly all padding, and a box would blank everything.
    let shrink =
        |with: &str| with.replace("112, 112, 112", "4, 12, 7").replace("size = 16", "size = 3");
    all.into_iter().map(|it| Case { with: shrink(&it.with), ..it }).collect()
}

fn download(arrays: &Arrays) -> Results {
    let values = |image: &Image| match image.data_type() {
        DataType::F64 => image.to_vec().unwrap(),
        DataType::I32 => image.to_vec::<i32>().unwrap().into_iter().map_into().collect(),
        _ => {
            let floats = analysis::apply(ToFloat::new(), image).unwrap().to_vec::<f32>();
            floats.unwrap().into_iter().map_into().collect()
        }
    };
    arrays.iter().map(|(name, role, it)| (name.into(), role, it.shape(), values(it))).collect()
}

/// With a seed for each sample, from 0 on.
fn run(step: impl Into<Step>, arrays: Arrays) -> Arrays {
    let samples = arrays.iter().next().unwrap().2.shape()[0];
    only(step).apply(arrays, &seeds(0..samples as u64)).unwrap()
}

fn labelled<T: Element>(shape: &[usize], ids: &[T]) -> Arrays {
    image(shape, &noise(shape)).with("label", Role::Label, upload(shape, ids))
}

/// What `step` makes of each channel of an image that is `value` everywhere.
fn of_level(step: impl Into<Step>, shape: &[usize], value: f32) -> Vec<Cube> {
    Cube::split(shape, &apply(&only(step), shape, &vec![value; shape.iter().product()]))
}

/// Within four standard errors.
#[track_caller]
fn assert_often(outcomes: impl IntoIterator<Item = bool>, expected: f64) {
    let outcomes = outcomes.into_iter().collect_vec();
    let share = outcomes.iter().filter(|&&it| it).count() as f64 / outcomes.len() as f64;
    let error = (expected * (1.0 - expected) / outcomes.len() as f64).sqrt();
    assert!((share - expected).abs() <= 4.0 * error + 1e-12, "{share} is not {expected}");
}

impl Cube {
    fn places(&self) -> impl Iterator<Item = [i64; 3]> + use<> {
        indices(self.lengths).map(|index| index.map(|at| at as i64))
    }

    fn extremes(&self) -> (f64, f64) {
        (self.quantile(0.0), self.quantile(1.0))
    }

    /// Every offset of at most `radius` along each of its axes.
    fn offsets(&self, radius: i64) -> Vec<[i64; 3]> {
        let depth = if self.rank == 3 { radius } else { 0 };
        itertools::iproduct!(-depth..=depth, -radius..=radius, -radius..=radius)
            .map_into()
            .collect()
    }
}

fn plus(a: [i64; 3], b: [i64; 3]) -> [i64; 3] {
    from_fn(|axis| a[axis] + b[axis])
}

fn squared(offset: [i64; 3]) -> i64 {
    offset.iter().map(|it| it * it).sum()
}
