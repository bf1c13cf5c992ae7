//! The last stage: the one thread that does all of a loader's work on the device.

use std::collections::VecDeque;

use crossbeam_channel::{Receiver, Sender};
use voxfeed_ops::{Arrays, pipeline::Pipeline, sampler::Queue};

use crate::{
    DeviceBatch, Result,
    describe::{Described, Manifest},
};

/// Where one batch goes. It has room for that batch, so the device thread never waits for a consumer.
pub(crate) type Reply<B> = Sender<Result<B>>;

pub(crate) enum Message<T, B> {
    Batch(Described<T>, Reply<B>),
    Stop,
}

/// Serves batches until it is told to stop.
pub(crate) fn serve<T, B>(
    mut queue: Queue,
    pipeline: &Pipeline,
    messages: &Receiver<Message<T, B>>,
    finish: impl Fn(DeviceBatch<T>) -> Result<B>,
) {
    let mut in_flight = VecDeque::new();
    loop {
        // Everything that has arrived is queued first, so that its bricks load in the meantime.
        let awaited = in_flight.is_empty().then(|| messages.recv().unwrap_or(Message::Stop));
        for message in awaited.into_iter().chain(messages.try_iter()) {
            let Message::Batch(Described { plans, manifest }, reply) = message else { return };
            plans.into_iter().for_each(|plan| queue.push(plan));
            in_flight.push_back((manifest, reply));
        }
        if let Some((manifest, reply)) = in_flight.pop_front() {
            // The consumer may have dropped its iterator, and then the batch is dropped too.
            let _ = reply.send(assemble(&mut queue, pipeline, manifest).and_then(&finish));
        }
    }
}

fn assemble<T>(
    queue: &mut Queue,
    pipeline: &Pipeline,
    manifest: Manifest<T>,
) -> Result<DeviceBatch<T>> {
    let Manifest { arrays: names, indices, seeds, data } = manifest;
    // Every plan is popped, also after a failure, so that the next batch finds its own.
    let images: Vec<_> =
        names.iter().map(|_| queue.pop().expect("each array has a plan")).collect();
    let mut arrays = Arrays::default();
    for ((name, role), image) in names.into_iter().zip(images) {
        arrays = arrays.with(name, role, image?);
    }
    // This waits for the device, which is what makes the batch safe to use on another stream.
    let arrays = pipeline.apply(arrays, &seeds)?;
    Ok(DeviceBatch { arrays, indices, data })
}
