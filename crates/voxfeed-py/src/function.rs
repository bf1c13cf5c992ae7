//! A dataset that is written in Python.
//!
//! The loader's threads never call Python. They send requests to a thread of Python's own, which the
//! interpreter can end at any time without unwinding through Rust.

use std::sync::Mutex;

use crossbeam_channel::{Receiver, Sender};
use futures::channel::oneshot;
use pyo3::prelude::*;
use rand::RngExt;
use voxfeed_loader::{BoxError, Context, Sample};
use voxfeed_ops::{self as ops, Interpolation};

use crate::{
    batch::Data,
    error::{Error, Raised, Result, guarded},
    process::Local,
    volume::Volume,
    words::{self, choose},
};

type Reply = oneshot::Sender<std::result::Result<Sample<Data>, Raised>>;

pub struct Function {
    samples: u64,
    /// Bounded by the batches that loaders describe ahead.
    requests: Sender<(u64, u64, Reply)>,
}

impl Function {
    pub fn new(samples: u64) -> (Self, Requests) {
        let (requests, inbox) = crossbeam_channel::unbounded();
        (Self { samples, requests }, Requests(inbox.into()))
    }
}

impl voxfeed_loader::Dataset for Function {
    type Data = Data;

    fn len(&self) -> u64 {
        self.samples
    }

    async fn sample(
        &self,
        index: u64,
        context: &mut Context,
    ) -> std::result::Result<Sample<Data>, BoxError> {
        let (reply, sample) = oneshot::channel();
        // If this fails, it drops the reply.
        let _ = self.requests.send((index, context.rng().random(), reply));
        Ok(sample.await.map_err(|_| "the dataset's thread has ended")??)
    }
}

#[pyclass(frozen)]
pub struct Requests(Local<Receiver<(u64, u64, Reply)>>);

#[pymethods]
impl Requests {
    /// Waits for a request that a loader still needs. Gives `None` once the dataset is gone.
    fn take(&self, py: Python<'_>) -> Result<Option<Request>> {
        let inbox = self.0.get()?;
        // The GIL is kept while requests are waiting, since getting it back may take 5 ms.
        while let Ok((index, seed, reply)) =
            inbox.try_recv().or_else(|_| py.detach(|| inbox.recv()))
        {
            if !reply.is_canceled() {
                return Ok(Some(Request { index, seed, reply: Mutex::new(Some(reply)).into() }));
            }
        }
        Ok(None)
    }
}

#[pyclass(frozen)]
pub struct Request {
    #[pyo3(get)]
    index: u64,
    #[pyo3(get)]
    seed: u64,
    reply: Local<Mutex<Option<Reply>>>,
}

impl Request {
    fn reply(&self, outcome: std::result::Result<Sample<Data>, Raised>) -> Result<()> {
        let reply = self.reply.get()?.lock().ok().and_then(|mut reply| reply.take());
        // Sending fails if the loader has stopped meanwhile.
        drop(reply.map(|reply| reply.send(outcome)));
        Ok(())
    }
}

#[pymethods]
impl Request {
    /// `crops` has a name and a role for each.
    fn answer(&self, crops: Vec<(String, String, Py<Crop>)>, data: Py<PyAny>) -> Result<()> {
        let mut sample = Sample::new(Data::Own(data));
        for (name, role, crop) in crops {
            sample = sample.array(name, words::role(&role)?, crop.get().0.get()?.clone());
        }
        self.reply(Ok(sample))
    }

    fn fail(&self, exception: Bound<'_, PyAny>) -> Result<()> {
        self.reply(Err(Raised::new(exception.py(), PyErr::from_value(exception))))
    }
}

#[pyclass(frozen)]
pub struct Crop(Local<ops::Crop>);

#[pymethods]
impl Crop {
    #[new]
    fn new(
        volume: &Volume,
        origin: Vec<f64>,
        shape: Vec<usize>,
        axes: Option<Vec<Vec<f64>>>,
        interpolation: &str,
    ) -> Result<Self> {
        let ways = [("linear", Interpolation::Linear), ("nearest", Interpolation::Nearest)];
        let (volume, way) = (volume.0.get()?, choose("interpolation", interpolation, &ways)?);
        let crop = guarded(|| match volume.info().axes.spatial_rank() {
            2 => crop::<2>(volume, &origin, &shape, axes),
            _ => crop::<3>(volume, &origin, &shape, axes),
        });
        Ok(Self(crop?.interpolation(way).into()))
    }
}

fn crop<const D: usize>(
    volume: &voxfeed_io::Volume,
    origin: &[f64],
    shape: &[usize],
    axes: Option<Vec<Vec<f64>>>,
) -> Result<ops::Crop> {
    let (origin, shape) = (per_axis::<_, D>("origin", origin)?, per_axis("shape", shape)?);
    let axes = match axes {
        None if origin.iter().all(|at| at.fract() == 0.0) => {
            return Ok(ops::Crop::aligned(volume, origin.map(|at| at as i64), shape));
        }
        None => std::array::from_fn(|axis| std::array::from_fn(|along| f64::from(axis == along))),
        Some(axes) => {
            let axes = axes.iter().map(|axis| per_axis("each of the axes", axis));
            per_axis("axes", &axes.collect::<Result<Vec<_>>>()?)?
        }
    };
    Ok(ops::Crop::oriented(volume, origin, axes, shape))
}

fn per_axis<T: Copy, const D: usize>(what: &str, values: &[T]) -> Result<[T; D]> {
    let reason = || format!("{what} needs {D} entries for a {D}D volume, not {}", values.len());
    values.try_into().map_err(|_| Error::invalid(reason()))
}
