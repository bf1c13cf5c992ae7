//! A batch holds only what the data means: its edges, missing voxels, place, ids and range.

mod edges;
mod files;
mod ids;
mod kernels;
mod missing;
mod place;
mod ranges;
mod targets;

use itertools::Itertools;
use voxfeed::pipeline::Fusion;

use super::*;
use crate::reference::{indices, mean_and_std};

const FUSIONS: [Fusion; 3] = [Fusion::Full, Fusion::WithinCrop, Fusion::Off];

fn recipe(steps: &str) -> Pipeline {
    Pipeline::from_toml(&format!("step = [{steps}]")).unwrap()
}

fn run(steps: &str, arrays: Arrays) -> voxfeed::Result<Arrays, voxfeed::OpsError> {
    recipe(steps).apply(arrays, &seeds(0..1))
}

fn label<T: Element>(shape: &[usize], ids: &[T]) -> Arrays {
    Arrays::default().with("label", Role::Label, upload(shape, ids))
}

/// A batch of `samples` crops of `shape` from `case`.
#[track_caller]
fn crops(case: Case, shape: &[usize], samples: u64, pipeline: &Pipeline) -> Arrays {
    load_all(RandomCrops::new([case], shape, samples).unwrap(), pipeline).unwrap().arrays
}

fn widened(values: &[f32]) -> Vec<f64> {
    values.iter().copied().map_into().collect()
}
