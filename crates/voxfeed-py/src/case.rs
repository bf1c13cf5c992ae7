//! Cases, and how their images are normalised.

use pyo3::prelude::*;
use voxfeed_loader::datasets;

use crate::{
    error::{Result, guarded},
    process::Local,
    volume::Volume,
    wait, words,
};

#[pyclass(frozen)]
pub struct Case(pub Local<datasets::Case>);

impl Case {
    pub fn all(cases: &[Py<Self>]) -> Result<Vec<datasets::Case>> {
        cases.iter().map(|case| case.get().0.get().cloned()).collect()
    }

    fn changed(
        &self,
        py: Python<'_>,
        change: impl FnOnce(datasets::Case) -> voxfeed_loader::Result<datasets::Case> + Send + 'static,
    ) -> Result<Self> {
        let case = self.0.get()?.clone();
        wait::run(py, || Ok(Self(change(case)?.into())))
    }
}

#[pymethods]
impl Case {
    #[new]
    fn new(name: String, volume: &Volume) -> Result<Self> {
        Ok(Self(datasets::Case::new(name, volume.0.get()?.clone()).into()))
    }

    fn with_array(
        &self,
        py: Python<'_>,
        name: String,
        role: &str,
        volume: &Volume,
    ) -> Result<Self> {
        let (role, volume) = (words::role(role)?, volume.0.get()?.clone());
        self.changed(py, move |case| case.array(name, role, volume))
    }

    fn with_channels(&self, py: Python<'_>, volume: &Volume) -> Result<Self> {
        let volume = volume.0.get()?.clone();
        self.changed(py, |case| case.channels(volume))
    }

    fn with_spacing(&self, py: Python<'_>, spacing: Vec<f64>) -> Result<Self> {
        self.changed(py, |case| case.with_spacing(spacing))
    }

    fn oriented(&self, py: Python<'_>, orientation: String) -> Result<Self> {
        self.changed(py, move |case| case.oriented(orientation.parse()?))
    }

    fn normalized(&self, py: Python<'_>, intensities: &Intensities) -> Result<Self> {
        let intensities = intensities.0.clone();
        self.changed(py, |case| case.normalized(intensities))
    }

    fn region(&self, py: Python<'_>, origin: Vec<i64>, shape: Vec<usize>) -> Result<Self> {
        self.changed(py, |case| case.region(origin, shape))
    }

    fn volumes_of(&self, name: &str) -> Result<Vec<Volume>> {
        Ok(self.0.get()?.volumes_of(name).map(|volume| Volume(volume.clone().into())).collect())
    }

    #[getter]
    fn shape(&self) -> Result<Vec<usize>> {
        Ok(self.0.get()?.shape().into())
    }

    #[getter]
    fn voxel_size(&self) -> Result<Option<Vec<f64>>> {
        Ok(self.0.get()?.voxel_size())
    }

    #[getter]
    fn unit(&self) -> Result<Option<&str>> {
        Ok(self.0.get()?.unit())
    }
}

#[pyclass(frozen)]
pub struct Intensities(pub datasets::Intensities);

#[pymethods]
impl Intensities {
    #[staticmethod]
    fn by_case(nonzero: bool) -> Self {
        Self(match nonzero {
            true => datasets::Intensities::by_case_nonzero(),
            false => datasets::Intensities::by_case(),
        })
    }

    #[staticmethod]
    fn fixed(channels: Vec<([f64; 2], f64, f64)>) -> Result<Self> {
        guarded(|| Ok(Self(datasets::Intensities::fixed(channels)?)))
    }
}
