//! A Python function over all tiles of a case.

use std::{ops::ControlFlow, path::PathBuf};

use pyo3::prelude::*;
use voxfeed_io::tiled::Completion;
use voxfeed_loader::{Predicted, Prediction, Shard, progress_bar};
use voxfeed_ops::{Image, pipeline::Axis};

use crate::{
    array::Array,
    batch::Batch,
    case::Case,
    device,
    error::{Raised, Result},
    pipeline::Pipeline,
    wait,
    words::choose,
};

/// The keywords of `voxfeed.predict`, all of which are given.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub struct Keywords {
    output: PathBuf,
    tile: Vec<usize>,
    overlap: Vec<usize>,
    values: String,
    mirrors: Vec<String>,
    within: Option<String>,
    batch_size: usize,
    levels: Option<usize>,
    blend_bytes: Option<usize>,
    model_id: Option<String>,
    shard: Option<(u32, u32)>,
    device: String,
}

impl Keywords {
    fn prediction<'a>(&self, case: &Case, pipeline: &Pipeline) -> Result<Prediction<'a>> {
        let values = [
            ("logits", Predicted::Logits),
            ("probabilities", Predicted::Probabilities),
            ("sigmoids", Predicted::Sigmoids),
            ("argmax", Predicted::Argmax),
        ];
        let axes = [("z", Axis::Z), ("y", Axis::Y), ("x", Axis::X)];
        let mirrors = self.mirrors.iter().map(|axis| choose("an axis of mirrors", axis, &axes));
        let shard = self.shard.map(|(rank, world)| Shard::new(rank, world)).transpose()?;
        let mut prediction = Prediction::new(case.0.get()?.clone(), &self.tile, &self.overlap)
            .values(choose("values", &self.values, &values)?)
            .mirrors(mirrors.collect::<Result<Vec<_>>>()?)
            .pipeline(pipeline.0.clone())
            .batch_size(self.batch_size);
        prediction = self.within.iter().fold(prediction, Prediction::within);
        prediction = self.levels.into_iter().fold(prediction, Prediction::levels);
        prediction = self.blend_bytes.into_iter().fold(prediction, Prediction::blend_bytes);
        prediction = self.model_id.iter().fold(prediction, Prediction::model_id);
        Ok(shard.into_iter().fold(prediction, Prediction::shard))
    }
}

/// Runs `model`, which gives an [`Array`] of `f32` for a batch. Says whether the output is whole.
#[pyfunction]
pub fn predict(
    py: Python<'_>,
    model: Py<PyAny>,
    case: &Case,
    pipeline: &Pipeline,
    keywords: Keywords,
) -> Result<bool> {
    let infer = |py: Python<'_>, batch: Batch| -> Result<Image> {
        let outputs = model.bind(py).call1((batch,))?;
        outputs.cast::<Array>().map_err(PyErr::from)?.get().image().cloned()
    };
    // The model runs on the caller's thread, which has PyTorch's modes, such as `no_grad`.
    wait::detached(py, || {
        let (bar, mut signalled) = (progress_bar(), None);
        let progress = |done| {
            bar(done);
            signalled = signalled.take().or_else(|| Python::attach(|py| py.check_signals().err()));
            if signalled.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        };
        let outcome = keywords.prediction(case, pipeline)?.progress(progress).run(
            &keywords.output,
            &device::for_kernels(&keywords.device)?,
            Batch::new,
            |batch| Python::attach(|py| infer(py, batch).map_err(|it| Raised::new(py, it).into())),
        );
        signalled.map_or_else(|| Ok(outcome? == Completion::Whole), |error| Err(error.into()))
    })
}
