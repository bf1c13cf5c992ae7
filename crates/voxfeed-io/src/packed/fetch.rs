//! Fills a parcel's buffer on other threads.

use std::sync::{Arc, Mutex};

use futures::{StreamExt, channel::oneshot, executor::block_on, stream};
use rayon::prelude::*;

use super::{Label, Order, Packed, Packing, Parcel, Whereabouts};
use crate::{
    codec::{Encoded, without_checksum},
    gather::{CHUNKS_AT_ONCE, Gatherer},
    request::{CANCELLED, Job},
};

type Fetched = Result<Option<Encoded>, String>;

/// The sender is dropped if the reader is, or if it is interrupted while it waits for a server.
pub(crate) fn start<B: AsMut<[u8]> + Send + 'static>(
    gatherer: Arc<Gatherer>,
    Order(jobs): Order,
    buffer: B,
) -> oneshot::Receiver<Parcel<B>> {
    let (reply, parcel) = oneshot::channel();
    let pack_on_workers = |gatherer: Arc<Gatherer>, jobs| {
        Arc::clone(&gatherer).workers.spawn(move || drop(reply.send(pack(&gatherer, jobs, buffer))))
    };
    if jobs.iter().any(|job| job.volume.is_remote()) {
        let fetch = |job: Job| async move {
            let fetched = job.volume.source.fetch(job.index).await;
            (job, Some(fetched))
        };
        gatherer.runtime.clone().spawn(async move {
            let fetched = stream::iter(jobs).map(fetch).buffer_unordered(CHUNKS_AT_ONCE).collect();
            if let Some(jobs) = gatherer.unless_interrupted(fetched).await {
                pack_on_workers(gatherer, jobs);
            }
        });
    } else {
        // Each file is opened by the worker that reads it, so that few are open at once.
        pack_on_workers(gatherer, Vec::from_iter(jobs.into_iter().map(|job| (job, None))));
    }
    parcel
}

fn pack<B: AsMut<[u8]>>(
    gatherer: &Gatherer,
    jobs: Vec<(Job, Option<Fetched>)>,
    mut buffer: B,
) -> Parcel<B> {
    let room = Room(Mutex::new((0, buffer.as_mut())));
    let load = |(job, fetched): (Job, Option<Fetched>)| {
        let fetched = match fetched {
            _ if gatherer.is_interrupted() => Err(CANCELLED.into()),
            Some(fetched) => fetched,
            None => block_on(job.volume.source.fetch(job.index)),
        };
        let encoded = fetched.as_ref().ok().and_then(Option::as_ref);
        gatherer.cache.note_fetched(encoded.map_or(0, |encoded| encoded.bytes.len()));
        let label = Label { job, kept: encoded.and_then(|encoded| encoded.bytes.entry()) };
        let packed = fetched.and_then(|encoded| encoded.map(|it| room.stow(it)).transpose());
        let packed = packed.map_err(|reason| label.reject(reason));
        (label, packed)
    };
    let chunks = jobs.into_par_iter().map(load).collect();
    let (len, _) = room.0.into_inner().expect("nothing panics under the lock");
    Parcel { buffer, len, chunks }
}

/// The bytes of a buffer that are taken, and the rest.
struct Room<'a>(Mutex<(usize, &'a mut [u8])>);

impl<'a> Room<'a> {
    fn take(&self, len: usize) -> Option<(usize, &'a mut [u8])> {
        let (taken, rest) = &mut *self.0.lock().expect("nothing panics under the lock");
        let stretch = rest.split_off_mut(..len)?;
        *taken += len;
        Some((*taken - len, stretch))
    }

    fn stow(&self, encoded: Encoded) -> Result<Packed, String> {
        encoded.check_len()?;
        let (packing, layout) = (Packing::of(&encoded.codecs)?, encoded.layout());
        let read_into = |stretch: &mut [u8]| {
            encoded.bytes.read_into(stretch)?;
            (0..packing.checksums)
                .try_fold(&*stretch, |bytes, _| without_checksum(bytes))
                .map(<[u8]>::len)
        };
        let bytes = match self.take(encoded.bytes.len()) {
            Some((start, stretch)) => Whereabouts::Inside(start..start + read_into(stretch)?),
            None => {
                let mut bytes = vec![0; encoded.bytes.len()];
                let len = read_into(&mut bytes)?;
                bytes.truncate(len);
                Whereabouts::Beside(bytes.into())
            }
        };
        Ok(Packed { bytes, packing, decoded_len: encoded.decoded_len, layout })
    }
}
