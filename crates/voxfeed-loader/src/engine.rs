//! The one thread that gives a loader's work to the device, and a second that waits for it.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, Sender};
use voxfeed_io::{Interruption, Reader};
use voxfeed_ops::{
    Device, Image,
    sampler::{Forecast, Planner, Queue, ReadPlan, SamplerStatistics, SamplingError},
};

use crate::{
    Error, Options, Result, lock,
    memory::{Caches, Watcher},
};

/// A device thread with its brick cache and its reader. Dropping it ends their threads.
pub struct Engine {
    /// Resizes the caches that have no budget.
    watcher: Option<Watcher>,
    pub(crate) reader: Reader,
    pub(crate) submitter: Submitter,
    pub(crate) work: Arc<Mutex<DeviceStatistics>>,
    /// How many iterators are alive.
    consumers: Mutex<usize>,
    /// `None` only during `drop`.
    thread: Option<JoinHandle<()>>,
}

/// Hands jobs to an [`Engine`] without keeping it alive.
#[derive(Clone)]
pub(crate) struct Submitter {
    pub planner: Planner,
    pub device: Device,
    /// See [`Engine::finishing_on_cubecl_thread`].
    pub finishes_on_cubecl_thread: bool,
    /// The queue is bounded by the iterators, each of which has few batches outstanding.
    messages: Sender<Message>,
}

/// What the device thread has done so far.
#[derive(Clone, Copy, Default)]
pub(crate) struct DeviceStatistics {
    pub sampler: SamplerStatistics,
    /// The thread's time on jobs, waiting for their bricks included.
    pub busy: Duration,
    /// The time that finished jobs then waited for the device.
    pub waiting: Duration,
}

/// The end of a job, which waits for the device while the next job is being launched.
pub(crate) type Handover = Box<dyn FnOnce() + Send>;

type OnSampled = Box<dyn FnOnce(Result<Vec<Image>, SamplingError>) -> Option<Handover> + Send>;

enum Message {
    Job(Vec<ReadPlan>, OnSampled),
    /// What a later job is going to need.
    Foresee(Forecast),
    /// No one needs the jobs before this message. They fail at once while the interruption lives.
    Abandon(Interruption),
    /// The most bytes that a growing brick cache may take.
    Limit(usize),
    Stop,
}

impl Engine {
    /// Starts the threads, and allocates the brick cache or its first step.
    ///
    /// # Errors
    ///
    /// If an option is out of range, the device has no room for the cache, or a thread cannot be
    /// started.
    pub fn new(device: &Device, options: &Options) -> Result<Self> {
        options.check()?;
        let caches = Caches::new(device, options);
        let cache_bytes = options.host_cache_bytes.or(caches.chunk_allowance());
        let reader = Reader::builder()
            .workers(options.workers(device.cuda_index().is_some()))
            .cache_bytes(cache_bytes.unwrap_or_default())
            .revisits(true);
        let mut engine = Self::with_reader(device, options.device_cache_bytes, reader.build()?)?;
        let (work, messages) = (Arc::clone(&engine.work), engine.submitter.messages.clone());
        engine.watcher = caches.watch(
            engine.reader.clone(),
            move || lock(&work).sampler.brick_cache_bytes as usize,
            move |bytes| drop(messages.send(Message::Limit(bytes))),
        )?;
        Ok(engine)
    }

    /// An engine whose brick cache has `cache_bytes`, or else grows as far as it is told.
    pub(crate) fn with_reader(
        device: &Device,
        cache_bytes: Option<usize>,
        reader: Reader,
    ) -> Result<Self> {
        let work = Arc::<Mutex<DeviceStatistics>>::default();
        let (messages, inbox) = crossbeam_channel::unbounded();
        let (report, started) = crossbeam_channel::bounded(1);
        let run = {
            let (device, reader, work) = (device.clone(), reader.clone(), Arc::clone(&work));
            move || {
                let queue = match cache_bytes {
                    Some(bytes) => Queue::new(&device, reader, bytes),
                    None => Queue::growing(&device, reader),
                };
                queue.iter().for_each(|queue| lock(&work).sampler = queue.statistics());
                let _ = report.send(queue.as_ref().map(Queue::planner).map_err(Clone::clone));
                let Ok(mut queue) = queue else { return };
                let (handovers, due) = crossbeam_channel::unbounded();
                thread::scope(|scope| {
                    scope.spawn(|| hand_over(due, &work));
                    serve(&mut queue, &inbox, handovers, &work);
                });
            }
        };
        let thread =
            thread::Builder::new().name("voxfeed-device".into()).spawn(run).map_err(|error| {
                voxfeed_io::Error::from(error).context("cannot start the device thread")
            })?;
        let planner = started.recv().map_err(|_| Error::Stopped)??;
        let submitter = Submitter {
            planner,
            device: device.clone(),
            finishes_on_cubecl_thread: false,
            messages,
        };
        let (consumers, thread) = (Mutex::new(0), Some(thread));
        Ok(Self { watcher: None, reader, submitter, work, consumers, thread })
    }

    /// On a GPU, runs the finishing step of each batch on CubeCL's own thread, in one call with the
    /// pipeline's launches. Otherwise each question that it asks the device is a round trip to that thread.
    ///
    /// That step must then be brief, and never wait for another thread that uses the device.
    #[must_use]
    pub fn finishing_on_cubecl_thread(mut self) -> Self {
        self.submitter.finishes_on_cubecl_thread = self.device().cuda_index().is_some();
        self
    }

    /// The device on which the engine's kernels run.
    pub fn device(&self) -> &Device {
        &self.submitter.device
    }

    pub(crate) fn add_consumer(&self) {
        *lock(&self.consumers) += 1;
    }

    /// Notes that an iterator has gone. After the last, cancels all jobs and returns their memory
    /// to the device.
    pub(crate) fn remove_consumer(&self) {
        // Held while sending, so that no new consumer's job gets ahead of the message.
        let mut consumers = lock(&self.consumers);
        *consumers -= 1;
        if *consumers == 0 {
            let _ = self.submitter.messages.send(Message::Abandon(self.reader.interrupt()));
        }
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        // These fail only if the thread has panicked, which consumers were told.
        let _ = self.submitter.messages.send(Message::Stop);
        // The thread may be waiting for a server that never answers.
        let _interruption = self.reader.interrupt();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

impl Submitter {
    /// Announces a job that will be submitted later.
    pub fn foresee(&self, forecast: Forecast) {
        let _ = self.messages.send(Message::Foresee(forecast));
    }

    /// Samples `plans`, and calls `then` on the device thread. If that thread has ended, `then` is
    /// dropped.
    pub fn submit(
        &self,
        plans: Vec<ReadPlan>,
        then: impl FnOnce(Result<Vec<Image>, SamplingError>) -> Option<Handover> + Send + 'static,
    ) {
        let _ = self.messages.send(Message::Job(plans, Box::new(then)));
    }
}

fn hand_over(due: Receiver<Handover>, work: &Mutex<DeviceStatistics>) {
    for handover in due {
        let started = Instant::now();
        handover();
        lock(work).waiting += started.elapsed();
    }
}

/// Runs jobs until it is told to stop. Sending to `handovers` fails only after a panic, and then
/// the job's consumer is told by the drop.
fn serve(
    queue: &mut Queue,
    inbox: &Receiver<Message>,
    handovers: Sender<Handover>,
    work: &Mutex<DeviceStatistics>,
) {
    let mut in_flight = VecDeque::new();
    loop {
        let awaited = in_flight.is_empty().then(|| inbox.recv().unwrap_or(Message::Stop));
        let started = Instant::now();
        // Everything that has arrived is queued first, so that its bricks load in the meantime.
        for message in awaited.into_iter().chain(inbox.try_iter()) {
            match message {
                Message::Job(plans, then) => {
                    in_flight.push_back((plans.len(), then));
                    plans.into_iter().for_each(|plan| queue.push(plan));
                }
                Message::Foresee(forecast) => queue.foresee(forecast),
                Message::Abandon(_interruption) => {
                    // They end before a later job can come to share their failed bricks.
                    while queue.pop().is_some() {}
                    in_flight.clear();
                    // Memory can only be returned once the batches under way have let go of it.
                    let (done, drained) = crossbeam_channel::bounded::<()>(0);
                    let _ = handovers.send(Box::new(move || drop(done)));
                    let _ = drained.recv();
                    queue.trim();
                }
                Message::Limit(bytes) => {
                    queue.set_limit(bytes);
                    lock(work).sampler = queue.statistics();
                }
                Message::Stop => return,
            }
        }
        if let Some((plans, then)) = in_flight.pop_front() {
            // Every plan is popped, also after a failure, so that the next job finds its own.
            let images: Vec<_> = (0..plans).map_while(|_| queue.pop()).collect();
            lock(work).sampler = queue.statistics();
            if let Some(handover) = then(images.into_iter().collect()) {
                let _ = handovers.send(handover);
            }
        }
        lock(work).busy += started.elapsed();
    }
}
