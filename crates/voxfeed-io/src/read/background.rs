//! Gathers blocks on other threads, finishing requests in the order they were started.
//!
//! Every task joins one queue, and none waits for another. So all workers are on the oldest
//! request, whose upload then overlaps with the gathering of later ones.

use std::sync::{Arc, Mutex};

use futures::channel::oneshot;
use itertools::izip;

use super::{
    cache::Loaded,
    gather::Gatherer,
    request::{ChunkTask, Request},
};
use crate::{ArrayInfo, Result, Volume, source::output::OutputBlock};

const BLOCKS_PER_TASK: usize = 16;

/// Memory that [`Reader::start`](super::Reader::start) fills on other threads, such as a device's staging buffer.
pub trait Buffers: Send + 'static {
    /// A buffer for each block, in their order, and at least as long as the block.
    fn buffers(&mut self) -> impl Iterator<Item = &mut [u8]>;
}

/// While this guard lives, every read that its reader has [started](super::Reader::start) or starts is cancelled.
#[must_use]
pub struct Interruption(Arc<Gatherer>);

impl Interruption {
    pub(super) fn new(gatherer: Arc<Gatherer>) -> Self {
        gatherer.interruptions.send_modify(|count| *count += 1);
        Self(gatherer)
    }
}

impl Drop for Interruption {
    fn drop(&mut self) {
        self.0.interruptions.send_modify(|count| *count -= 1);
    }
}

/// Keeps a scan in memory that [`Reader::inflate`](super::Reader::inflate) inflates.
#[must_use]
pub struct Inflation {
    _scan: oneshot::Receiver<Result<Loaded>>,
    bytes: usize,
}

impl Inflation {
    /// The memory that the scan takes.
    pub fn bytes(&self) -> usize {
        self.bytes
    }
}

pub(super) fn inflate(gatherer: &Arc<Gatherer>, volume: &Volume) -> Inflation {
    let task = ChunkTask::of_stream(volume.clone());
    let (reply, scan) = oneshot::channel();
    when_idle(gatherer, task, move |gatherer, task| {
        if !gatherer.is_interrupted() {
            let _ = reply.send(gatherer.load_local(&task));
        }
    });
    Inflation { _scan: scan, bytes: volume.stream_bytes() }
}

/// Runs `work` on a worker once no other is inflating the task's scan. A worker that waited for
/// that could have inflated another scan meanwhile.
fn when_idle(
    gatherer: &Arc<Gatherer>,
    task: ChunkTask,
    work: impl FnOnce(&Gatherer, ChunkTask) + Send + 'static,
) {
    let own = Arc::clone(gatherer);
    gatherer.workers.spawn(move || {
        if !task.volume.is_local_stream() || own.cache.is_idle(&task.volume, task.index) {
            return work(&own, task);
        }
        own.runtime.clone().spawn(async move {
            own.cache.until_idle(&task.volume, task.index).await;
            Arc::clone(&own).workers.spawn(move || work(&own, task));
        });
    });
}

/// What [`Reader::start`](super::Reader::start) has noticed of a block's voxels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contents {
    /// All are the volume's fill value, which is finite.
    Blank,
    /// All are finite.
    Finite,
    /// Some within the array are a NaN or an infinity.
    NotFinite,
}

impl Contents {
    fn of(mut output: OutputBlock, volume: &Volume) -> Self {
        let ArrayInfo { fill, data_type, .. } = volume.info();
        match output.has_nan() {
            true => Self::NotFinite,
            false if !data_type.any_not_finite(fill) && output.is_all(fill) => Self::Blank,
            false => Self::Finite,
        }
    }
}

/// The buffers, and what is in each.
type Gathered<B> = (B, Vec<Result<Contents>>);

/// A request under way.
struct Gathering<B> {
    gatherer: Arc<Gatherer>,
    request: Request,
    /// They borrow `buffers`, which nothing else touches until they are gone.
    outputs: Vec<OutputBlock<'static>>,
    /// Behind an `Arc`, whose contents stay in place and may stay borrowed while it moves.
    buffers: Arc<Mutex<B>>,
    reply: oneshot::Sender<Gathered<B>>,
}

/// The sender is dropped if the reader is.
pub(super) fn start<B: Buffers>(
    gatherer: Arc<Gatherer>,
    request: Request,
    buffers: B,
) -> oneshot::Receiver<Gathered<B>> {
    let (reply, gathered) = oneshot::channel();
    let mut buffers = Arc::new(Mutex::new(buffers));
    let lent = Arc::get_mut(&mut buffers).and_then(|it| it.get_mut().ok()).expect("it is new");
    // SAFETY: nothing touches or moves the value in the `Arc` until the gathering has dropped the outputs.
    let unbound = |buffer: &mut [u8]| unsafe { &mut *std::ptr::from_mut(buffer) };
    let mut outputs = request.outputs(lent.buffers().map(unbound));
    for (output, (volume, _)) in outputs.iter_mut().zip(&request.blocks) {
        output.watch(volume.info().data_type);
    }
    let gathering = Gathering { gatherer, request, outputs, buffers, reply };
    if gathering.request.is_remote() {
        gathering.gatherer.runtime.clone().spawn(gathering.copy_remote());
    } else {
        // Waking a worker for each chunk would take most of the caller's time.
        let gatherer = Arc::clone(&gathering.gatherer);
        gatherer.workers.spawn(move || gathering.copy_local());
    }
    gathered
}

impl<B: Buffers> Gathering<B> {
    async fn copy_remote(mut self) {
        let copied = self.gatherer.copy_remote(&self.request, &mut self.outputs);
        if self.gatherer.unless_interrupted(copied).await.is_none() {
            self.request.cancel();
        }
        self.copy_local();
    }

    fn copy_local(mut self) {
        self.request.fill_margins(&mut self.outputs, false);
        let this = Arc::new(self);
        for task in this.request.tasks(false) {
            let own = Arc::clone(&this);
            when_idle(&this.gatherer, task, move |_, task| {
                own.load(task);
                own.leave();
            });
        }
        this.leave();
    }

    fn load(self: &Arc<Self>, task: ChunkTask) {
        if self.gatherer.is_interrupted() {
            return self.request.cancel();
        }
        let chunk = match self.gatherer.load_local(&task) {
            Ok(chunk) => Arc::new(chunk),
            Err(error) => return self.request.record(&task, Err(error)),
        };
        // Workers take these before any new chunk, so decoded chunks do not pile up.
        for layer in task.into_layers(&self.request, BLOCKS_PER_TASK) {
            let chunk = Arc::clone(&chunk);
            self.spawn(move |this| {
                let parts = &mut layer.parts(&this.outputs);
                this.request.record(&layer, this.gatherer.copy(&layer, &chunk, parts));
            });
        }
    }

    fn spawn(self: &Arc<Self>, work: impl FnOnce(&Arc<Self>) + Send + 'static) {
        let this = Arc::clone(self);
        self.gatherer.workers.spawn(move || {
            work(&this);
            this.leave();
        });
    }

    /// The last to leave replies.
    fn leave(self: Arc<Self>) {
        let Some(Self { mut request, outputs, buffers, reply, .. }) = Arc::into_inner(self) else {
            return;
        };
        let outcomes = izip!(request.outcomes(), outputs, &request.blocks)
            .map(|(outcome, output, (volume, _))| outcome.map(|()| Contents::of(output, volume)))
            .collect();
        let buffers = Arc::into_inner(buffers).and_then(|it| it.into_inner().ok());
        let buffers = buffers.expect("it is never shared or locked");
        // This fails only if no one waits any more.
        let _ = reply.send((buffers, outcomes));
    }
}
