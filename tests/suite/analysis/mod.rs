//! The steps of image analysis. tests/python compares each with its reference library.

mod batches;
mod recipes;
mod skeletons;
mod tensors;

use voxfeed::{Image, analysis::apply, pipeline::steps::*, prelude::*};

use crate::support::*;

/// The rows of a list.
fn rows(list: &Image) -> Vec<Vec<f64>> {
    list.to_vec::<f64>().unwrap().chunks(list.shape()[3]).map(Vec::from).collect()
}

fn values(image: &Image) -> Vec<f32> {
    apply(ToFloat::new(), image).unwrap().to_vec().unwrap()
}
