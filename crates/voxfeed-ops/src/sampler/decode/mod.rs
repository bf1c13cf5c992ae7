//! Brings chunks to the device compressed, and decodes them there, into the cache or an image.
//!
//! Workers read the next groups while the device decodes one.

mod frame;
pub(super) mod policy;
mod unpack;

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};

use cubecl::prelude::Client;
use futures::{FutureExt, executor::block_on, future::BoxFuture};
use voxfeed_io::{
    Block, Reader, Volume,
    compressed::{ChunkGroup, FetchedGroup, GROUP_BYTES},
};
use voxfeed_kernels::decode::{BoxCopy, Destination, Origin, place};

use self::unpack::{Outcome, Unpacked};
use super::ring::{Lease, Ring};
use crate::{Error, Result};

/// One is decoded while the others are filled.
const BUFFERS: usize = 3;

/// A box of one channel, and the index in the target of its first voxel.
#[derive(Clone, Copy)]
pub(super) struct Slot {
    pub block: Block,
    pub first: usize,
}

impl Slot {
    /// The patch that gives `part` of the box its voxels.
    fn patch(&self, part: Block, origin: Origin) -> BoxCopy {
        let (offset, [_, shape @ ..]) =
            (self.block.index_of(part.origin, self.block.strides()), part.shape);
        BoxCopy::new(origin, self.first + offset, shape)
    }
}

/// Slots of one volume whose chunks are on their way.
pub(super) struct Delivery {
    pub volume: Volume,
    pub slots: Vec<Slot>,
    groups: usize,
}

/// Lands deliveries in the order they were asked for.
pub(super) struct Decoder {
    client: Client,
    waiting: VecDeque<ChunkGroup>,
    started: VecDeque<BoxFuture<'static, Option<FetchedGroup<Lease>>>>,
    ring: Ring,
    pub waited: Duration,
}

impl Decoder {
    pub fn new(client: Client) -> Self {
        Self {
            waiting: VecDeque::new(),
            started: VecDeque::new(),
            ring: Ring::new(client.clone(), BUFFERS, GROUP_BYTES),
            client,
            waited: Duration::ZERO,
        }
    }

    /// Starts to read the chunks that `slots` touch. The delivery must then [`land`](Self::land).
    pub fn push(&mut self, reader: &Reader, volume: Volume, slots: Vec<Slot>) -> Delivery {
        let requested = ChunkGroup::for_blocks(&volume, slots.iter().map(|slot| slot.block));
        let groups = requested.len();
        self.waiting.extend(requested);
        self.start(reader);
        Delivery { volume, slots, groups }
    }

    fn start(&mut self, reader: &Reader) {
        while !self.waiting.is_empty()
            && let Some(buffer) = self.ring.lease(GROUP_BYTES)
        {
            let group = self.waiting.pop_front().expect("it is not empty");
            self.started.push_back(reader.start_compressed(group, buffer).boxed());
        }
    }

    /// Waits for the oldest delivery's chunks, and queues the writing of its slots.
    ///
    /// Returns why each slot failed, if it did. Then its voxels are unspecified.
    pub fn land(
        &mut self,
        reader: &Reader,
        delivery: &Delivery,
        target: &Destination,
    ) -> Vec<Option<Error>> {
        let mut failures = vec![None; delivery.slots.len()];
        let mut outcome = self.fill_margins(delivery, target);
        // Every group is taken, also after a failure, so that the next delivery finds its own.
        for _ in 0..delivery.groups {
            let group = self.next_group(reader);
            outcome = outcome.and(group).and_then(|group| {
                let unpacked = Unpacked::of(&self.client, group)?;
                self.ring.reclaim()?;
                self.start(reader);
                place_voxels(&unpacked, delivery, target, &mut failures)
            });
        }
        self.start(reader);
        if let Err(error) = outcome {
            failures.fill(Some(error));
        }
        failures
    }

    fn next_group(&mut self, reader: &Reader) -> Result<FetchedGroup<Lease>> {
        self.start(reader);
        let Some(group) = self.started.pop_front() else {
            self.waiting.pop_front();
            return Err(Error::Device("it did not finish earlier uploads".into()));
        };
        let started = Instant::now();
        let group = block_on(group);
        self.waited += started.elapsed();
        group.ok_or_else(Error::reader_stopped)
    }

    /// Fills the slots that reach outside their array, before chunks overwrite what is inside.
    fn fill_margins(&self, delivery: &Delivery, target: &Destination) -> Result<()> {
        let info = delivery.volume.info();
        let reaches_out = |slot: &&Slot| slot.block.intersect(&info.bounds()) != Some(slot.block);
        let fill = |slot: &Slot| slot.patch(slot.block, Origin::Fill);
        let patches = Vec::from_iter(delivery.slots.iter().filter(reaches_out).map(fill));
        Ok(place(&unpack::bytes(&self.client, 0)?, &patches, &info.fill, target)?)
    }
}

impl Drop for Decoder {
    fn drop(&mut self) {
        // Workers hold pinned memory, which can only be released once they let go.
        self.started.drain(..).for_each(|group| drop(block_on(group)));
    }
}

fn place_voxels(
    unpacked: &Unpacked,
    Delivery { volume, slots, .. }: &Delivery,
    target: &Destination,
    failures: &mut [Option<Error>],
) -> Result<()> {
    let info = volume.info();
    let mut patches = Vec::new();
    for (chunk, outcome) in &unpacked.chunks {
        let cell = chunk.cell();
        // Chunks on the array's edge are stored whole, and their padding is not the fill value.
        let inside = cell.intersect(&info.bounds());
        for &number in chunk.blocks() {
            let slot = &slots[number];
            let Some(part) = inside.and_then(|it| it.intersect(&slot.block)) else { continue };
            match outcome {
                Outcome::Absent => patches.push(slot.patch(part, Origin::Fill)),
                Outcome::Decoded(layout) => {
                    let first = layout.skip / info.data_type.size()
                        + cell.index_of(part.origin, layout.strides);
                    let ([_, strides @ ..], big_endian) = (layout.strides, layout.big_endian);
                    patches.push(slot.patch(part, Origin::Chunk { first, strides, big_endian }));
                }
                Outcome::Failed(error) => {
                    failures[number].get_or_insert_with(|| error.clone());
                }
            }
        }
    }
    Ok(place(&unpacked.bytes, &patches, &info.fill, target)?)
}
