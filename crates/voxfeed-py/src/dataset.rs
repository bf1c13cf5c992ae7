//! Every dataset that Python can make, as one type.

use std::{collections::BTreeMap, sync::Arc};

use pyo3::prelude::*;
use voxfeed_loader::{
    Engine, Feed,
    datasets::{Class, Fit, Grid, RandomCrops, WholeImages},
};
use voxfeed_ops::pipeline::Pipeline;

use crate::{
    batch::{Batch, Data},
    case::Case,
    error::Result,
    function::{Function, Requests},
    process::{self, Local},
    wait,
    words::choose,
};

/// Makes a feed of a dataset's batches, once for each time that a loader starts or resumes.
pub type MakeFeed =
    Arc<dyn Fn(Arc<Engine>, Pipeline) -> voxfeed_loader::Result<Feed<Batch>> + Send + Sync>;

#[pyclass(frozen)]
pub struct Dataset {
    pub feed: Local<MakeFeed>,
    #[pyo3(get)]
    samples: u64,
}

/// The keywords of `voxfeed.RandomCrops`, all of which are given.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Sampling {
    weights: Option<Vec<f64>>,
    foreground: Option<f64>,
    classes: BTreeMap<i64, f64>,
    min_valid: f64,
    locality: u32,
}

impl Dataset {
    fn new(dataset: impl voxfeed_loader::Dataset<Data: Into<Data>>) -> Self {
        let (samples, dataset) = (dataset.len(), Arc::new(dataset));
        let feed = move |engine, pipeline| {
            Feed::of_crops(Arc::clone(&dataset), engine, pipeline, Batch::new)
        };
        Self { feed: Local::from(Arc::new(feed) as MakeFeed), samples }
    }
}

#[pymethods]
impl Dataset {
    #[staticmethod]
    fn random_crops(
        py: Python<'_>,
        cases: Vec<Py<Case>>,
        shape: Vec<usize>,
        samples: u64,
        sampling: Sampling,
    ) -> Result<Self> {
        let cases = Case::all(&cases)?;
        let Sampling { weights, foreground, classes, min_valid, locality } = sampling;
        wait::run(py, move || {
            let mut crops = RandomCrops::new(cases, shape, samples)?.min_valid(min_valid)?;
            crops = crops.chunk_locality(locality)?;
            crops = weights.into_iter().try_fold(crops, RandomCrops::case_weights)?;
            crops = foreground.into_iter().try_fold(crops, RandomCrops::foreground)?;
            let around = |crops: RandomCrops, (id, share)| crops.around(Class::Id(id), share);
            Ok(Self::new(classes.into_iter().try_fold(crops, around)?))
        })
    }

    #[staticmethod]
    fn grid(
        py: Python<'_>,
        cases: Vec<Py<Case>>,
        shape: Vec<usize>,
        overlap: Vec<usize>,
    ) -> Result<Self> {
        let cases = Case::all(&cases)?;
        wait::run(py, move || Ok(Self::new(Grid::of_cases(cases, shape, overlap)?)))
    }

    #[staticmethod]
    fn whole_images(
        py: Python<'_>,
        cases: Vec<Py<Case>>,
        shape: Vec<usize>,
        fit: &str,
    ) -> Result<Self> {
        let fits = [("stretch", Fit::Stretch), ("contain", Fit::Contain), ("pad", Fit::Pad)];
        let (cases, fit) = (Case::all(&cases)?, choose("fit", fit, &fits)?);
        wait::run(py, move || Ok(Self::new(WholeImages::new(cases, shape, fit)?)))
    }

    /// A dataset whose samples a thread of Python describes, and the requests for that thread.
    #[staticmethod]
    fn of_function(samples: u64) -> Result<(Self, Requests)> {
        process::check()?;
        let (function, requests) = Function::new(samples);
        Ok((Self::new(function), requests))
    }
}
