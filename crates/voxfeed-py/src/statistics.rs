//! The statistics of many cases.

use std::{ops::ControlFlow, path::PathBuf, sync::Arc};

use pyo3::prelude::*;
use voxfeed_loader::{datasets::CollectionStatistics, progress_bar};

use crate::{
    case::{Case, Intensities},
    device,
    error::{Result, guarded},
    wait,
};

#[pyclass(frozen)]
pub struct Statistics(CollectionStatistics);

#[pymethods]
impl Statistics {
    #[staticmethod]
    fn of(
        py: Python<'_>,
        cases: Vec<Py<Case>>,
        mask: Option<String>,
        device: String,
    ) -> Result<Self> {
        let (cases, caller) = (Case::all(&cases)?, Arc::new(()));
        let waiting = Arc::downgrade(&caller);
        wait::run(py, move || {
            let bar = progress_bar();
            // The pass ends once Ctrl-C has made the caller leave.
            let progress = |done| {
                bar(done);
                waiting.upgrade().map_or(ControlFlow::Break(()), |_| ControlFlow::Continue(()))
            };
            let (mask, device) = (mask.as_deref(), device::for_kernels(&device)?);
            Ok(Self(CollectionStatistics::with_progress(cases, mask, &device, progress)?))
        })
    }

    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> Result<Self> {
        py.detach(|| guarded(|| Ok(Self(CollectionStatistics::load(path)?))))
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> Result<()> {
        py.detach(|| guarded(|| Ok(self.0.save(path)?)))
    }

    fn json(&self) -> String {
        serde_json::to_string(&self.0).expect("its keys are text")
    }

    fn ct_normalization(&self) -> Result<Intensities> {
        guarded(|| Ok(Intensities(self.0.ct_normalization()?)))
    }

    fn z_score(&self) -> Result<Intensities> {
        guarded(|| Ok(Intensities(self.0.z_score()?)))
    }
}
