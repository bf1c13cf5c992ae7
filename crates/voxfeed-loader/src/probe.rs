//! Small reads on the device, whose answers a dataset needs before it can describe a sample.

use std::{
    mem,
    sync::{Arc, Mutex},
};

use futures::channel::oneshot;
use itertools::Itertools;
use voxfeed_io::DataType;
use voxfeed_kernels::{DeviceArray, Match, Scratch, Selection, histopyramid::HistoPyramid};
use voxfeed_ops::{
    Crop, Error as OpsError, Image,
    sampler::{Failure, Values},
};

use crate::{
    BoxError, Error, Result,
    engine::{Handover, Submitter},
    error::guarded,
    lock,
};

/// Kernels that shrink probed crops to a few numbers each, before they are read back.
#[derive(Clone)]
pub struct Reduction(Arc<Reduce>);

/// It is given the crops and their probes' points.
type Reduce = dyn Fn(Image, &[[f32; 3]]) -> Result<Image, BoxError> + Send + Sync;

impl Reduction {
    /// `reduce` is given a batch of crops, as `f32` from [`probe_reduced`](crate::Context::probe_reduced),
    /// and returns as many samples of `f32`.
    ///
    /// Make it once and keep it: only probes with the same reduction share a launch.
    pub fn new(reduce: impl Fn(Image) -> Result<Image, BoxError> + Send + Sync + 'static) -> Self {
        Self(Arc::new(move |crops, _| reduce(crops)))
    }

    /// The same for [`probe_at`](crate::Context::probe_at). `reduce` is given the crops in their stored
    /// type, and a point in each, as [`analysis::sheet_normals`](voxfeed_ops::analysis::sheet_normals) takes them.
    pub fn at_points(
        reduce: impl Fn(&Image, &Image) -> Result<Image, BoxError> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(move |crops, points| {
            let rank = crops.spatial_rank();
            let coordinates = points.iter().flat_map(|point| &point[3 - rank..]).copied();
            let points = crops.beside(&[points.len(), 1, 1, rank], &coordinates.collect_vec())?;
            reduce(&crops, &points)
        }))
    }
}

/// What is read back of a probed crop.
#[derive(Clone)]
pub(crate) enum Question {
    Voxels,
    /// With a ZYX point in the crop's own voxels.
    Reduced(Reduction, [f32; 3]),
    /// The index of one voxel that matches, which this uniform number picks, as a `u32`.
    Draw(Match, u32),
}

impl Question {
    /// It is equal for questions that can share a launch.
    fn kind(&self) -> (Option<usize>, Option<Match>) {
        match self {
            Self::Voxels => (None, None),
            Self::Reduced(Reduction(reduce), _) => (Some(Arc::as_ptr(reduce).addr()), None),
            Self::Draw(wanted, _) => (None, Some(*wanted)),
        }
    }
}

pub(crate) struct Reading {
    pub data_type: DataType,
    pub bytes: Vec<u8>,
}

struct Probe {
    crop: Crop,
    values: Values,
    question: Question,
    reply: oneshot::Sender<Result<Reading, OpsError>>,
}

/// Collects the probes of one batch's samples.
#[derive(Clone, Default)]
pub(crate) struct Prober(Arc<Mutex<Vec<Probe>>>);

impl Prober {
    /// It is answered only after a [`flush`](Self::flush).
    pub async fn ask(&self, crop: Crop, values: Values, question: Question) -> Result<Reading> {
        let (reply, reading) = oneshot::channel();
        lock(&self.0).push(Probe { crop, values, question, reply });
        Ok(reading.await.map_err(|_| Error::Stopped)??)
    }

    /// Sends what was asked to the device, with like probes in one launch.
    pub fn flush(&self, engine: &Submitter) {
        let probes = mem::take(&mut *lock(&self.0));
        let alike =
            probes.into_iter().into_group_map_by(|Probe { crop, values, question, .. }| {
                (crop.shape(), crop.volume().info().data_type, *values, question.kind())
            });
        alike.into_values().for_each(|probes| submit(engine, probes));
    }
}

fn submit(engine: &Submitter, probes: Vec<Probe>) {
    let Some(first) = probes.first() else { return };
    let crops: Vec<_> = probes.iter().map(|probe| probe.crop.clone()).collect();
    let plan = match engine.planner.plan(&crops, first.values) {
        Ok(plan) => plan,
        Err(error) if probes.len() == 1 => return refuse(probes, &error),
        Err(_) => return probes.into_iter().for_each(|probe| submit(engine, vec![probe])),
    };
    let retry = engine.clone();
    engine.submit(vec![plan], move |images| match images {
        Ok(mut images) => Some(answer(probes, images.swap_remove(0))),
        Err(Failure::Whole(error)) => {
            refuse(probes, &error);
            None
        }
        Err(Failure::Crops(failures)) => {
            let mut sound = Vec::new();
            for (number, probe) in probes.into_iter().enumerate() {
                match failures.get(&number) {
                    Some(error) => refuse([probe], error),
                    None => sound.push(probe),
                }
            }
            submit(&retry, sound);
            None
        }
    });
}

fn answer(probes: Vec<Probe>, image: Image) -> Handover {
    let download =
        reduce(&probes, image).map(|(data_type, array)| (data_type, array.start_download()));
    Box::new(move || match download.and_then(|(data_type, finish)| Ok((data_type, finish()?))) {
        Ok((data_type, bytes)) => {
            let each = bytes.len() / probes.len();
            for (number, probe) in probes.into_iter().enumerate() {
                let bytes = bytes[number * each..][..each].to_vec();
                // The asker may have been cancelled.
                let _ = probe.reply.send(Ok(Reading { data_type, bytes }));
            }
        }
        Err(cause) => refuse(probes, &OpsError::Invalid(format!("a probe failed: {cause}"))),
    })
}

fn reduce(probes: &[Probe], image: Image) -> Result<(DataType, DeviceArray), BoxError> {
    let image = match &probes[0].question {
        Question::Voxels => image,
        Question::Reduced(Reduction(reduce), _) => {
            let point = |probe: &Probe| match probe.question {
                Question::Reduced(_, point) => point,
                _ => unreachable!("the questions of a launch are of one kind"),
            };
            guarded(|| reduce(image, &probes.iter().map(point).collect_vec()))??
        }
        Question::Draw(wanted, _) => {
            return Ok((DataType::U32, draw(probes, image.array(), *wanted)?));
        }
    };
    if image.shape()[0] != probes.len() {
        return Err(format!("{} crops became {:?}", probes.len(), image.shape()).into());
    }
    Ok((image.data_type(), image.into_array()))
}

fn draw(probes: &[Probe], ids: &DeviceArray, wanted: Match) -> Result<DeviceArray, BoxError> {
    let random = |probe: &Probe| match probe.question {
        Question::Draw(_, random) => random,
        _ => unreachable!("the questions of a launch are of one kind"),
    };
    let (client, randoms) = (ids.client(), probes.iter().map(random).collect_vec());
    let mut scratch = Scratch::new(client, HistoPyramid::selection_scratch_bytes(ids.len()))?;
    let pyramid = HistoPyramid::of_selection(ids, Selection::Ids(wanted), &mut scratch)?;
    Ok(pyramid.draw(&DeviceArray::upload_list(client, &randoms)?)?)
}

fn refuse(probes: impl IntoIterator<Item = Probe>, error: &OpsError) {
    probes.into_iter().for_each(|probe| drop(probe.reply.send(Err(error.clone()))));
}
