//! Brings missing bricks to the device: workers cut them out of chunks, straight into pinned buffers.

use std::{collections::VecDeque, sync::Arc};

use cubecl::prelude::Client;
use rustc_hash::FxHashMap;
use tokio::task::{JoinHandle, coop::unconstrained};
use voxfeed_io::{Block, Reader, Volume};
use voxfeed_kernels::sample::BrickPool;

use super::{
    page_table::{BrickKey, PageTable},
    plan::brick_shape,
    ring::{BUFFER_PAGES, Lease, Ring},
};
use crate::{Error, Result};

/// Uploads in the order they were asked for. Buffers are leased in that order too, so the oldest
/// upload never waits for a buffer that a later one holds.
pub(super) struct Uploads {
    waiting: VecDeque<Waiting>,
    started: VecDeque<Started>,
    /// Dropped before the ring, so that its tasks have given their leases back.
    reader: Reader,
    ring: Ring,
}

struct Waiting {
    blocks: Vec<(Volume, Block)>,
    pages: Vec<u32>,
}

struct Started {
    task: JoinHandle<(Lease, Vec<voxfeed_io::Result<()>>)>,
    pages: Vec<u32>,
}

impl Uploads {
    pub fn new(client: Client, reader: Reader) -> Self {
        Self { waiting: VecDeque::new(), started: VecDeque::new(), reader, ring: Ring::new(client) }
    }

    /// Queues `bricks` for their pages, and returns how many calls of [`land`](Self::land) that takes.
    pub fn push(
        &mut self,
        mut bricks: Vec<(BrickKey, u32)>,
        volumes: &FxHashMap<u64, Volume>,
    ) -> usize {
        // The bricks of one chunk travel together, so that it is loaded once and soon done with.
        bricks.sort_by_cached_key(|(key, _)| {
            let volume = &volumes[&key.volume];
            let (origin, chunk_shape) = (block_of(volume, key).origin, volume.info().chunk_shape);
            (
                key.volume,
                std::array::from_fn::<_, 4, _>(|axis| {
                    origin[axis] / chunk_shape[axis].max(1) as i64
                }),
            )
        });
        for bricks in bricks.chunks(BUFFER_PAGES) {
            let block = |key: &BrickKey| {
                (volumes[&key.volume].clone(), block_of(&volumes[&key.volume], key))
            };
            let (blocks, pages) = bricks.iter().map(|(key, page)| (block(key), *page)).unzip();
            self.waiting.push_back(Waiting { blocks, pages });
        }
        self.start();
        bricks.len().div_ceil(BUFFER_PAGES)
    }

    fn start(&mut self) {
        while let Some(mut lease) =
            self.waiting.front().and_then(|next| self.ring.lease(next.pages.len()))
        {
            let Waiting { blocks, pages } =
                self.waiting.pop_front().expect("the lease is for the front");
            let gatherer = Arc::clone(self.reader.gatherer());
            let task = self.reader.runtime().spawn(async move {
                let outcomes = gatherer.gather(&blocks, lease.as_mut()).await;
                (lease, outcomes)
            });
            self.started.push_back(Started { task, pages });
        }
    }

    /// Waits for the oldest upload's bricks, and queues their copy into `pool`.
    ///
    /// Failures go to `table`, where every request that shares a failed brick finds them.
    pub fn land(&mut self, pool: &mut BrickPool, table: &mut PageTable) {
        self.start();
        let (pages, outcomes) = match self.started.pop_front() {
            Some(Started { task, pages }) => {
                let outcomes = self.store(task, &pages, pool);
                (pages, outcomes)
            }
            None => {
                let stuck = self.waiting.pop_front().expect("each upload lands once");
                (stuck.pages, Err(Error::Device("it did not finish earlier uploads".into())))
            }
        };
        match outcomes {
            Ok(outcomes) => {
                let failures = pages
                    .iter()
                    .zip(outcomes)
                    .filter_map(|(&page, outcome)| Some((page, outcome.err()?)));
                failures.for_each(|(page, error)| table.fail(page, error.into()));
            }
            Err(error) => pages.iter().for_each(|&page| table.fail(page, error.clone())),
        }
        self.start();
    }

    fn store(
        &mut self,
        task: JoinHandle<(Lease, Vec<voxfeed_io::Result<()>>)>,
        pages: &[u32],
        pool: &mut BrickPool,
    ) -> Result<Vec<voxfeed_io::Result<()>>> {
        let (lease, outcomes) = futures::executor::block_on(unconstrained(task))
            .map_err(|error| Error::Invalid(format!("reading bricks failed: {error}")))?;
        pool.store(lease.into_bytes(), pages)?;
        self.ring.note_upload()?;
        Ok(outcomes)
    }
}

fn block_of(volume: &Volume, key: &BrickKey) -> Block {
    let [depth, height, width] = brick_shape(volume).lengths();
    let [z, y, x] = key.index.map(i64::from);
    Block::new(
        [key.channel.into(), z * depth as i64, y * height as i64, x * width as i64],
        [1, depth, height, width],
    )
}
