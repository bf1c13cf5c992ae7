//! Steps and pipelines.

use std::{collections::BTreeMap, path::PathBuf};

use pyo3::{exceptions::PyTypeError, prelude::*};
use serde::Serialize;
use voxfeed_loader::Options;
use voxfeed_ops::{
    Arrays, Seed,
    pipeline::{self, Catalogue, Fusion},
};

use crate::{
    array::Array,
    batch::named_arrays,
    error::{Result, guarded},
    wait,
    words::{self, choose},
};

/// Any value of a recipe. Python's `True` is also an `int`, and an `int` also a `float`, so the order counts.
#[derive(FromPyObject, Serialize)]
#[serde(untagged)]
enum Value {
    Bool(bool),
    Integer(i64),
    Float(f64),
    Text(String),
    Table(BTreeMap<String, Value>),
    List(Vec<Value>),
}

/// What `voxfeed ops --json` prints.
#[pyfunction]
pub fn catalogue() -> String {
    serde_json::to_string(&Catalogue::new().operations()).expect("its keys are text")
}

#[pyclass(frozen)]
pub struct Step(pipeline::Step);

#[pymethods]
impl Step {
    #[new]
    fn new(table: BTreeMap<String, Bound<'_, PyAny>>) -> Result<Self> {
        let entry = |(key, value): (String, Bound<'_, PyAny>)| match value.extract() {
            Ok(value) => Ok((key, value)),
            Err(_) => Err(PyTypeError::new_err(format!("{key} cannot be {value:?}"))),
        };
        let table: BTreeMap<_, Value> = table.into_iter().map(entry).collect::<PyResult<_>>()?;
        guarded(|| Ok(Self(Catalogue::new().step(table)?)))
    }
}

#[pyclass(frozen)]
pub struct Pipeline(pub pipeline::Pipeline);

#[pymethods]
impl Pipeline {
    #[new]
    fn new(fusion: &str) -> Result<Self> {
        let ways =
            [("full", Fusion::Full), ("within_crop", Fusion::WithinCrop), ("off", Fusion::Off)];
        Ok(Self(pipeline::Pipeline::new().fusion(choose("fusion", fusion, &ways)?)))
    }

    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> Result<Self> {
        py.detach(|| guarded(|| Ok(Self(pipeline::Pipeline::load(path)?))))
    }

    #[staticmethod]
    fn from_toml(recipe: &str) -> Result<Self> {
        guarded(|| Ok(Self(pipeline::Pipeline::from_toml(recipe)?)))
    }

    #[staticmethod]
    fn nnunet() -> Self {
        Self(pipeline::Pipeline::nnunet())
    }

    #[staticmethod]
    fn scroll_ct() -> Self {
        Self(pipeline::Pipeline::scroll_ct())
    }

    #[staticmethod]
    fn satellite() -> Self {
        Self(pipeline::Pipeline::satellite())
    }

    fn then(&self, step: &Step) -> Self {
        Self(self.0.clone().then(step.0.clone()))
    }

    fn to_toml(&self) -> String {
        self.0.to_toml()
    }

    /// `inputs` has a name and a role for each.
    fn apply(
        &self,
        py: Python<'_>,
        inputs: Vec<(String, String, Py<Array>)>,
        seed: u64,
    ) -> Result<Vec<(String, Array)>> {
        let (mut arrays, mut samples) = (Arrays::default(), None);
        for (name, role, array) in inputs {
            let image = array.get().image()?.clone();
            samples.get_or_insert(image.shape()[0] as u64);
            arrays = arrays.with(name, words::role(&role)?, image);
        }
        let seeds = Vec::from_iter((0..samples.unwrap_or(0)).map(|it| Seed::new(seed).child(it)));
        let pipeline = self.0.clone();
        wait::for_consumer(py, Options::default().prefetch_bytes)?;
        wait::run(py, move || {
            let outputs = named_arrays(pipeline.apply(arrays, &seeds)?)?;
            for (_, array) in &outputs {
                array.image()?.wait()?;
            }
            Ok(outputs)
        })
    }
}
