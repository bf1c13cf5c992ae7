//! Small reads on the device, whose results a dataset needs before it can describe a sample.

use std::{
    mem,
    sync::{Arc, Mutex},
};

use futures::channel::oneshot;
use itertools::Itertools;
use voxfeed_io::DataType;
use voxfeed_kernels::{
    DeviceArray, Match, Scratch, Selection, histopyramid::HistoPyramid, statistics::Counted,
};
use voxfeed_ops::{
    Crop, Image,
    sampler::{SamplingError, Values},
};

use super::Reduction;
use crate::{
    BoxError, Error, Result,
    engine::{Handover, Submitter},
    error::guarded,
    lock,
};

/// What is read back of a probed crop.
#[derive(Clone)]
pub(crate) enum Query {
    Voxels,
    /// The result of a reduction, with a ZYX point in the crop's own voxels.
    Reduced(Reduction, [f32; 3]),
    /// The index of one voxel that matches, which this uniform number picks, as a `u32`.
    Draw(Match, u32),
    /// The partial moments of each channel.
    Moments,
}

impl Query {
    /// A key that is equal for queries that can share a launch.
    fn kind(&self) -> (mem::Discriminant<Self>, Option<usize>, Option<Match>) {
        let (reduction, matcher) = match self {
            Self::Voxels | Self::Moments => (None, None),
            Self::Reduced(Reduction(reduce), _) => (Some(Arc::as_ptr(reduce).addr()), None),
            Self::Draw(matcher, _) => (None, Some(*matcher)),
        };
        (mem::discriminant(self), reduction, matcher)
    }
}

pub(crate) struct ProbeResult {
    pub data_type: DataType,
    pub bytes: Vec<u8>,
}

struct Probe {
    crop: Crop,
    values: Values,
    query: Query,
    reply: oneshot::Sender<Result<ProbeResult>>,
}

/// Collects the probes of one batch's samples.
#[derive(Clone, Default)]
pub(crate) struct Prober(Arc<Mutex<Vec<Probe>>>);

impl Prober {
    /// Adds a probe. Its result comes only after a [`flush`](Self::flush).
    pub async fn probe(&self, crop: Crop, values: Values, query: Query) -> Result<ProbeResult> {
        let (reply, result) = oneshot::channel();
        lock(&self.0).push(Probe { crop, values, query, reply });
        result.await.map_err(|_| Error::Stopped)?
    }

    /// Sends the probes to the device, with like ones in one launch.
    pub fn flush(&self, engine: &Submitter) {
        let probes = mem::take(&mut *lock(&self.0));
        let alike =
            probes.into_iter().into_group_map_by(|Probe { crop, values, query, .. }| {
                (crop.shape(), crop.volume().info().data_type, *values, query.kind())
            });
        alike.into_values().for_each(|probes| submit(engine, probes));
    }
}

fn submit(engine: &Submitter, probes: Vec<Probe>) {
    let Some(first) = probes.first() else { return };
    let crops: Vec<_> = probes.iter().map(|probe| probe.crop.clone()).collect();
    let plan = match engine.planner.plan(&crops, first.values) {
        Ok(plan) => plan,
        Err(error) if probes.len() == 1 => return fail(probes, || error.clone().into()),
        Err(_) => return probes.into_iter().for_each(|probe| submit(engine, vec![probe])),
    };
    let retry = engine.clone();
    engine.submit(vec![plan], move |images| match images {
        Ok(mut images) => Some(read_back(probes, images.swap_remove(0))),
        Err(SamplingError::Whole(error)) => {
            fail(probes, || error.clone().into());
            None
        }
        Err(SamplingError::Crops(failures)) => {
            let mut sound = Vec::new();
            for (number, probe) in probes.into_iter().enumerate() {
                match failures.get(&number) {
                    Some(error) => fail([probe], || error.clone().into()),
                    None => sound.push(probe),
                }
            }
            submit(&retry, sound);
            None
        }
    });
}

fn read_back(probes: Vec<Probe>, image: Image) -> Handover {
    let download =
        reduce(&probes, image).map(|(data_type, array)| (data_type, array.start_download()));
    Box::new(move || match download.and_then(|(data_type, finish)| Ok((data_type, finish()?))) {
        Ok((data_type, bytes)) => {
            let each = bytes.len() / probes.len();
            for (number, probe) in probes.into_iter().enumerate() {
                let bytes = bytes[number * each..][..each].to_vec();
                // The sample may have been cancelled.
                let _ = probe.reply.send(Ok(ProbeResult { data_type, bytes }));
            }
        }
        Err(cause) => {
            let cause = Arc::from(cause);
            fail(probes, || Error::Probe(Arc::clone(&cause)));
        }
    })
}

fn reduce(probes: &[Probe], image: Image) -> Result<(DataType, DeviceArray), BoxError> {
    let image = match &probes[0].query {
        Query::Voxels => image,
        Query::Reduced(Reduction(reduce), _) => {
            let point = |probe: &Probe| match probe.query {
                Query::Reduced(_, point) => point,
                _ => unreachable!("the queries of a launch are of one kind"),
            };
            guarded(|| reduce(image, &probes.iter().map(point).collect_vec()))??
        }
        Query::Moments => return Ok((DataType::F64, Counted::of(image.array()).moments()?)),
        Query::Draw(matcher, _) => {
            return Ok((DataType::U32, draw(probes, image.array(), *matcher)?));
        }
    };
    if image.shape()[0] != probes.len() {
        let reason = format!("{} crops became {:?}", probes.len(), image.shape());
        return Err(Error::Invalid(reason).into());
    }
    Ok((image.data_type(), image.into_array()))
}

fn draw(probes: &[Probe], ids: &DeviceArray, matcher: Match) -> Result<DeviceArray, BoxError> {
    let random = |probe: &Probe| match probe.query {
        Query::Draw(_, random) => random,
        _ => unreachable!("the queries of a launch are of one kind"),
    };
    let (client, randoms) = (ids.client(), probes.iter().map(random).collect_vec());
    let mut scratch = Scratch::new(client, HistoPyramid::selection_scratch_bytes(ids.len()))?;
    let pyramid = HistoPyramid::of_selection(ids, Selection::Ids(matcher), &mut scratch)?;
    Ok(pyramid.draw(&DeviceArray::upload_list(client, &randoms)?)?)
}

fn fail(probes: impl IntoIterator<Item = Probe>, error: impl Fn() -> Error) {
    probes.into_iter().for_each(|probe| drop(probe.reply.send(Err(error()))));
}
