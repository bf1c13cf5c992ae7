//! Many cases, from patterns or a table.

use std::path::PathBuf;

use pyo3::prelude::*;
use voxfeed_io::PhotoPixels;
use voxfeed_loader::datasets::{self, CollectionBuilder};

use crate::{
    case::{Case, Intensities},
    error::{Result, guarded},
    process::Local,
    volume::OpenOptions,
    wait,
    words::choose,
};

#[pyclass(frozen)]
pub struct Collection(Local<datasets::Collection>);

/// The keywords of `voxfeed.Collection`, all of which are given.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Keywords {
    images: PathBuf,
    labels: Option<PathBuf>,
    masks: Option<PathBuf>,
    nodata: Option<String>,
    fill_id: Option<i64>,
    rgb: bool,
    stack_channels: bool,
    labels_follow: Option<String>,
    split: Option<String>,
}

impl Collection {
    /// What `work` makes of a copy of the collection, on another thread.
    fn run<T: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(datasets::Collection) -> voxfeed_loader::Result<T> + Send + 'static,
    ) -> Result<T> {
        let cases = self.0.get()?.clone();
        wait::run(py, || Ok(work(cases)?))
    }
}

impl From<datasets::Collection> for Collection {
    fn from(cases: datasets::Collection) -> Self {
        Self(cases.into())
    }
}

#[pymethods]
impl Collection {
    #[new]
    fn new(py: Python<'_>, keywords: Keywords, options: &OpenOptions) -> Result<Self> {
        let pixels = [("stored", PhotoPixels::Stored), ("shown", PhotoPixels::Shown)];
        let follows = keywords.labels_follow.map(|word| choose("labels_follow", &word, &pixels));
        let mut builder = datasets::Collection::builder(keywords.images)
            .options(options.0.get()?.clone())
            .rgb(keywords.rgb)
            .stack_channels(keywords.stack_channels);
        builder = keywords.labels.iter().fold(builder, CollectionBuilder::labels);
        builder = keywords.masks.iter().fold(builder, CollectionBuilder::masks);
        builder = keywords.split.iter().fold(builder, CollectionBuilder::list);
        builder = keywords.nodata.iter().fold(builder, CollectionBuilder::nodata);
        builder = keywords.fill_id.into_iter().fold(builder, CollectionBuilder::fill_id);
        builder = follows.transpose()?.into_iter().fold(builder, CollectionBuilder::following);
        wait::run(py, move || Ok(builder.open()?.into()))
    }

    fn __len__(&self) -> Result<usize> {
        Ok(self.0.get()?.len())
    }

    fn case(&self, number: usize) -> Result<Case> {
        guarded(|| Ok(Case(self.0.get()?[number].clone().into())))
    }

    fn names(&self) -> Result<Vec<&str>> {
        Ok(self.0.get()?.names().collect())
    }

    fn column(&self, py: Python<'_>, name: String) -> Result<Vec<String>> {
        self.run(py, move |cases| cases.values(&name))
    }

    fn check_alike(&self, py: Python<'_>) -> Result<()> {
        self.run(py, |cases| cases.check_alike())
    }

    fn fold(
        &self,
        py: Python<'_>,
        k: usize,
        of: usize,
        by: Option<String>,
    ) -> Result<(Self, Self)> {
        let (training, validation) = self.run(py, move |cases| match by {
            Some(column) => cases.fold_by(&column, k, of),
            None => cases.fold(k, of),
        })?;
        Ok((training.into(), validation.into()))
    }

    fn with_spacing(&self, py: Python<'_>, spacing: Vec<f64>) -> Result<Self> {
        self.run(py, |cases| cases.with_spacing(spacing)).map(Self::from)
    }

    fn oriented(&self, py: Python<'_>, orientation: String) -> Result<Self> {
        self.run(py, move |cases| cases.oriented(orientation.parse()?)).map(Self::from)
    }

    fn normalized(&self, py: Python<'_>, intensities: &Intensities) -> Result<Self> {
        let intensities = intensities.0.clone();
        self.run(py, |cases| cases.normalized(intensities)).map(Self::from)
    }
}
