//! Fills a group's buffer on other threads.

use std::sync::{Arc, Mutex};

use futures::{StreamExt, channel::oneshot, executor::block_on, stream};
use rayon::prelude::*;

use super::{
    ChunkGroup, CompressedBytes, CompressedChunk, DecodedLen, DeviceCodecs, FetchedGroup,
    RequestedChunk,
};
use crate::{
    Result,
    codec::without_checksum,
    read::{
        gather::{CHUNKS_AT_ONCE, Gatherer},
        request::{ChunkTask, cancelled},
    },
    source::EncodedChunk,
};

/// A chunk, and the outcome of its fetch if that was made already.
type Prefetched = (ChunkTask, Option<Result<Option<EncodedChunk>>>);

/// The sender is dropped if the reader is, or if it is interrupted while it waits for a server.
pub(in crate::read) fn start<B: AsMut<[u8]> + Send + 'static>(
    gatherer: Arc<Gatherer>,
    ChunkGroup(tasks): ChunkGroup,
    buffer: B,
) -> oneshot::Receiver<FetchedGroup<B>> {
    let (reply, group) = oneshot::channel();
    let pack_on_workers = |gatherer: Arc<Gatherer>, chunks| {
        let pool = Arc::clone(&gatherer);
        pool.workers.spawn(move || drop(reply.send(pack(&gatherer, chunks, buffer))));
    };
    if tasks.iter().any(|task| task.volume.is_remote()) {
        gatherer.runtime.clone().spawn(async move {
            let indices = &gatherer.cache.indices;
            let fetch = |task: ChunkTask| async move {
                let fetched = task.volume.fetch(task.index, indices).await;
                (task, Some(fetched))
            };
            let fetched = stream::iter(tasks).map(fetch).buffer_unordered(CHUNKS_AT_ONCE).collect();
            if let Some(chunks) = gatherer.unless_interrupted(fetched).await {
                pack_on_workers(gatherer, chunks);
            }
        });
    } else {
        // Each file is opened by the worker that reads it, so that few are open at once.
        pack_on_workers(gatherer, Vec::from_iter(tasks.into_iter().map(|task| (task, None))));
    }
    group
}

fn pack<B: AsMut<[u8]>>(
    gatherer: &Gatherer,
    chunks: Vec<Prefetched>,
    mut buffer: B,
) -> FetchedGroup<B> {
    let arena = Arena(Mutex::new((0, buffer.as_mut())));
    let load = |(task, fetched): Prefetched| {
        let fetched = match fetched {
            _ if gatherer.is_interrupted() => Err(cancelled()),
            Some(fetched) => fetched,
            None => block_on(task.volume.fetch(task.index, &gatherer.cache.indices)),
        };
        let bytes = fetched.iter().flatten().map(|chunk| &chunk.bytes).next();
        gatherer.cache.note_fetched(bytes.map_or(0, |bytes| bytes.len()));
        let cache_entry = bytes.and_then(|bytes| bytes.cache_entry().cloned());
        let requested = RequestedChunk { task, cache_entry };
        let chunk = fetched.and_then(|chunk| chunk.map(|it| arena.store(it)).transpose());
        let chunk = chunk.map_err(|error| requested.fail(error));
        (requested, chunk)
    };
    let chunks = chunks.into_par_iter().map(load).collect();
    let (len, _) = arena.0.into_inner().expect("nothing panics under the lock");
    FetchedGroup { buffer, len, chunks }
}

/// How many bytes of a buffer are taken, and the rest of it.
struct Arena<'a>(Mutex<(usize, &'a mut [u8])>);

impl<'a> Arena<'a> {
    fn allocate(&self, len: usize) -> Option<(usize, &'a mut [u8])> {
        let (taken, rest) = &mut *self.0.lock().expect("nothing panics under the lock");
        let stretch = rest.split_off_mut(..len)?;
        *taken += len;
        Some((*taken - len, stretch))
    }

    fn store(&self, chunk: EncodedChunk) -> Result<CompressedChunk> {
        chunk.check_stored_len()?;
        if chunk.after_decoding.is_some() {
            return Err(DeviceCodecs::no_kernel("a mask"));
        }
        let codecs = DeviceCodecs::of(&chunk.codecs)?;
        let read_into = |stretch: &mut [u8]| {
            chunk.bytes.read_into(stretch)?;
            (0..codecs.checksums)
                .try_fold(&*stretch, |bytes, _| without_checksum(bytes))
                .map(<[u8]>::len)
        };
        let bytes = match self.allocate(chunk.bytes.len()) {
            Some((start, stretch)) => CompressedBytes::InBuffer(start..start + read_into(stretch)?),
            None => {
                let mut bytes = vec![0; chunk.bytes.len()];
                let len = read_into(&mut bytes)?;
                bytes.truncate(len);
                CompressedBytes::Spilled(bytes.into())
            }
        };
        let decoded_len = DecodedLen(chunk.decoded_len);
        Ok(CompressedChunk { bytes, codecs, decoded_len, layout: chunk.layout })
    }
}
