//! Brings missing bricks to the device. Workers cut them out of chunks, straight into pinned
//! buffers, or on the CPU into the cache's own pages.

use std::{
    array::from_fn,
    collections::VecDeque,
    time::{Duration, Instant},
};

use cubecl::prelude::Client;
use futures::{FutureExt, executor::block_on, future::BoxFuture};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use voxfeed_io::{Block, Buffers, Contents, Reader, Volume};
use voxfeed_kernels::sample::{BrickPool, HostPages, PAGE_BYTES};

use super::{
    brick::{BrickKey, block_of},
    brick_cache::{BrickCache, Loads},
    ring::{Lease, Ring},
};
use crate::{Error, Result};

/// 2 MiB: enough to fill the bus, yet small enough that several workers share one crop.
pub(super) const BUFFER_PAGES: usize = 64;
const BUFFERS: usize = 32;

/// Uploads bricks in the order in which they were asked for. Buffers are leased in that order too,
/// so the oldest upload never waits for a buffer that a later one holds.
pub(super) struct Uploads {
    waiting: VecDeque<Waiting>,
    /// Dropped before the uploads under way are awaited, which ends those that wait for a server.
    pub reader: Reader,
    started: Started,
    ring: Ring,
    pub waited: Duration,
}

struct Waiting {
    blocks: Vec<(Volume, Block)>,
    pages: Vec<u32>,
    /// Whether these are all the bricks that their chunks have to give.
    has_whole_chunks: bool,
}

/// Where an upload's bricks are gathered.
enum UploadBuffer {
    Pinned(Lease),
    InPlace(HostPages),
}

type PendingBricks = BoxFuture<'static, Option<(UploadBuffer, Vec<voxfeed_io::Result<Contents>>)>>;

/// The uploads under way, with their pages.
#[derive(Default)]
struct Started(VecDeque<(PendingBricks, Vec<u32>)>);

impl Drop for Started {
    fn drop(&mut self) {
        // Workers hold the device's memory, which can only be released once they let go.
        self.0.drain(..).for_each(|(pending, _)| drop(block_on(pending)));
    }
}

impl Buffers for UploadBuffer {
    fn buffers(&mut self) -> impl Iterator<Item = &mut [u8]> {
        match self {
            Self::Pinned(lease) => itertools::Either::Left(lease.as_mut().chunks_mut(PAGE_BYTES)),
            Self::InPlace(pages) => itertools::Either::Right(pages.iter_mut()),
        }
    }
}

impl Uploads {
    pub fn new(client: Client, reader: Reader) -> Self {
        Self {
            waiting: VecDeque::new(),
            started: Started::default(),
            reader,
            ring: Ring::new(client, BUFFERS, BUFFER_PAGES * PAGE_BYTES),
            waited: Duration::ZERO,
        }
    }

    /// Queues `bricks` and the groups of `whole_chunks` for their pages, and returns how many calls
    /// of [`finish`](Self::finish) that takes.
    ///
    /// # Safety
    ///
    /// If the pool is on the host, no launch may read these pages until their uploads have
    /// finished.
    pub unsafe fn push(
        &mut self,
        mut bricks: Loads,
        whole_chunks: Vec<Loads>,
        volumes: &FxHashMap<u64, Volume>,
        pool: &BrickPool,
    ) -> usize {
        let pack = |first: Loads, second: Loads| match first.len() + second.len() {
            ..=BUFFER_PAGES => Ok([first, second].concat()),
            _ => Err((first, second)),
        };
        let mut whole = whole_chunks.into_iter().coalesce(pack).collect_vec();
        for loads in whole.iter_mut().chain([&mut bricks]) {
            // The bricks of one chunk travel together, so that it is loaded once and soon done with.
            loads.sort_by_cached_key(|(key, _)| order_of(&volumes[&key.volume], key));
        }
        let uploads = whole.iter().map(|bricks| (&bricks[..], true));
        for (bricks, has_whole_chunks) in
            uploads.chain(bricks.chunks(BUFFER_PAGES).map(|bricks| (bricks, false)))
        {
            let describe = |(key, page): &(BrickKey, u32)| {
                let volume = &volumes[&key.volume];
                ((volume.clone(), block_of(volume, key)), *page)
            };
            let (blocks, pages) = bricks.iter().map(describe).unzip();
            self.waiting.push_back(Waiting { blocks, pages, has_whole_chunks });
            self.start(pool);
        }
        if !self.waiting.is_empty() {
            // A compressed scan takes long to inflate, and need not wait for a buffer.
            let ids = bricks.iter().map(|(key, _)| key.volume).dedup();
            ids.for_each(|id| self.reader.inflate_if_room(&volumes[&id]));
        }
        whole.len() + bricks.len().div_ceil(BUFFER_PAGES)
    }

    fn start(&mut self, pool: &BrickPool) {
        while let Some(next) = self.waiting.front().filter(|_| self.started.0.len() < BUFFERS) {
            // SAFETY: a page belongs to one upload, and the caller of `push` keeps launches off it.
            let in_place = unsafe { pool.host_pages(&next.pages) }.map(UploadBuffer::InPlace);
            let Some(buffer) = in_place.or_else(|| {
                self.ring.lease(next.pages.len() * PAGE_BYTES).map(UploadBuffer::Pinned)
            }) else {
                return;
            };
            let Waiting { blocks, pages, has_whole_chunks } =
                self.waiting.pop_front().expect("the buffer is for the front");
            let pending = match has_whole_chunks {
                true => self.reader.start_uncached(blocks, buffer).boxed(),
                false => self.reader.start(blocks, buffer).boxed(),
            };
            self.started.0.push_back((pending, pages));
        }
    }

    /// Waits for the oldest upload's bricks, and queues their copy into the cache.
    ///
    /// Failures go to its table, where every request that shares a failed brick finds them.
    pub fn finish(&mut self, BrickCache { pool, table, .. }: &mut BrickCache) {
        self.start(pool);
        let (outcomes, pages) = match self.started.0.pop_front() {
            Some((pending, pages)) => (self.store(pending, &pages, pool), pages),
            None => {
                let stuck = self.waiting.pop_front().expect("each upload is finished once");
                (Err(Error::uploads_stuck()), stuck.pages)
            }
        };
        match outcomes {
            Ok(outcomes) => {
                for (&page, outcome) in pages.iter().zip(outcomes) {
                    match outcome {
                        Ok(Contents::Blank) => table.note_blank(page),
                        Ok(contents) => table.note_nan(page, contents == Contents::NotFinite),
                        Err(error) => table.fail(page, error.into()),
                    }
                }
            }
            Err(error) => pages.iter().for_each(|&page| table.fail(page, error.clone())),
        }
        self.start(pool);
    }

    fn store(
        &mut self,
        mut pending: PendingBricks,
        pages: &[u32],
        pool: &mut BrickPool,
    ) -> Result<Vec<voxfeed_io::Result<Contents>>> {
        let gathered = (&mut pending).now_or_never().unwrap_or_else(|| {
            // CubeCL holds commands back until it has many. A failed device says so at its next use.
            let _ = self.ring.flush();
            let started = Instant::now();
            let gathered = block_on(pending);
            self.waited += started.elapsed();
            gathered
        });
        let (buffer, outcomes) = gathered.ok_or_else(Error::reader_stopped)?;
        if let UploadBuffer::Pinned(lease) = buffer {
            pool.store(lease.into_bytes(), pages)?;
            self.ring.note_upload()?;
        }
        Ok(outcomes)
    }
}

/// Orders bricks by their volume, then their chunk, and then their place.
fn order_of(volume: &Volume, key: &BrickKey) -> (u64, u128, u128) {
    let (origin, chunk_shape) = (block_of(volume, key).origin, volume.info().chunk_shape);
    // Only the brick of fill values lies beyond 32 bits, and its place in the order is of no account.
    let origin = origin.map(|at| at as u32);
    let chunk = from_fn(|axis| origin[axis] / (chunk_shape[axis] as u32).max(1));
    let pack = |index: [u32; 4]| index.into_iter().fold(0, |all, at| all << 32 | u128::from(at));
    (key.volume, pack(chunk), pack(origin))
}
