//! Gathers blocks on other threads, finishing requests in the order they were started.
//!
//! Every task joins one queue, and none waits for another. So all workers are on the oldest
//! request, whose upload then overlaps with the gathering of later ones.

use std::sync::{Arc, Mutex};

use futures::channel::oneshot;

use crate::{
    Block, Result, Volume,
    chunk::Canvas,
    gather::Gatherer,
    request::{Job, Request},
};

const BLOCKS_PER_TASK: usize = 16;

/// Memory that blocks are gathered into on other threads.
///
/// # Safety
///
/// The buffers must stay valid when the value is moved, as memory on the heap does.
#[doc(hidden)]
pub unsafe trait Buffers: Send + 'static {
    /// A buffer for each block, at least as long as it.
    fn buffers(&mut self) -> impl Iterator<Item = &mut [u8]>;
}

/// While it lives, what a reader has started or starts fails at once.
#[doc(hidden)]
pub struct Interruption(Arc<Gatherer>);

impl Interruption {
    pub(crate) fn new(gatherer: Arc<Gatherer>) -> Self {
        gatherer.interruptions.send_modify(|count| *count += 1);
        Self(gatherer)
    }
}

impl Drop for Interruption {
    fn drop(&mut self) {
        self.0.interruptions.send_modify(|count| *count -= 1);
    }
}

/// The buffers, and for each block whether it has a NaN or an infinity.
type Gathered<B> = (B, Vec<Result<bool>>);

/// A request under way.
struct Gathering<B> {
    gatherer: Arc<Gatherer>,
    request: Request,
    /// They borrow `buffers`, which nothing else touches until they are gone.
    canvases: Vec<Canvas<'static>>,
    buffers: Mutex<B>,
    reply: oneshot::Sender<Gathered<B>>,
}

/// The sender is dropped if the reader is.
pub(crate) fn start<B: Buffers>(
    gatherer: Arc<Gatherer>,
    blocks: Vec<(Volume, Block)>,
    mut buffers: B,
) -> oneshot::Receiver<Gathered<B>> {
    let (request, (reply, gathered)) = (Request::new(blocks), oneshot::channel());
    // SAFETY: the memory stays where it is, and the gathering drops the canvases before the buffers.
    let unbound = |buffer: &mut [u8]| unsafe { &mut *std::ptr::from_mut(buffer) };
    let mut canvases = request.canvases(buffers.buffers().map(unbound));
    for (canvas, (volume, _)) in canvases.iter_mut().zip(&request.blocks) {
        canvas.watch(volume.info().data_type);
    }
    let gathering = Gathering { gatherer, request, canvases, buffers: Mutex::new(buffers), reply };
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
        let copied = self.gatherer.copy_remote(&self.request, &mut self.canvases);
        if self.gatherer.unless_interrupted(copied).await.is_none() {
            self.request.cancel();
        }
        self.copy_local();
    }

    fn copy_local(mut self) {
        self.request.fill_margins(&mut self.canvases, false);
        let this = Arc::new(self);
        for job in this.request.jobs(false) {
            this.spawn(move |this| this.load(job));
        }
        this.leave();
    }

    fn load(self: &Arc<Self>, job: Job) {
        if self.gatherer.is_interrupted() {
            return self.request.cancel();
        }
        let chunk = match self.gatherer.load_local(&job) {
            Ok(chunk) => Arc::new(chunk),
            Err(reason) => return self.request.note(&job, Err(reason)),
        };
        // Workers take these before any new chunk, so decoded chunks do not pile up.
        for layer in job.into_layers(&self.request, BLOCKS_PER_TASK) {
            let chunk = Arc::clone(&chunk);
            self.spawn(move |this| {
                let patches = &mut layer.patches(&this.canvases);
                this.request.note(&layer, this.gatherer.copy(&layer, &chunk, patches));
            });
        }
    }

    fn spawn(self: &Arc<Self>, task: impl FnOnce(&Arc<Self>) + Send + 'static) {
        let this = Arc::clone(self);
        self.gatherer.workers.spawn(move || {
            task(&this);
            this.leave();
        });
    }

    /// The last to leave replies.
    fn leave(self: Arc<Self>) {
        let Some(Self { mut request, canvases, buffers, reply, .. }) = Arc::into_inner(self) else {
            return;
        };
        let outcomes = request.outcomes().into_iter().zip(canvases);
        let outcomes =
            outcomes.map(|(outcome, canvas)| outcome.map(|()| canvas.has_nan())).collect();
        let buffers = buffers.into_inner().expect("it is never locked");
        // This fails only if no one waits any more.
        let _ = reply.send((buffers, outcomes));
    }
}
