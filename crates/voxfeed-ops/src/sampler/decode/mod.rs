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

use self::unpack::{ChunkState, Unpacked};
use super::ring::{Lease, Ring};
use crate::{Error, Result};

/// One buffer is decoded while the others are filled.
const BUFFERS: usize = 3;

/// A box of one channel, and the index in the target of its first voxel.
#[derive(Clone, Copy)]
pub(super) struct TargetBox {
    pub block: Block,
    pub first: usize,
}

impl TargetBox {
    /// The patch that gives `part` of the box its voxels.
    fn patch(&self, part: Block, origin: Origin) -> BoxCopy {
        let (offset, [_, shape @ ..]) =
            (self.block.index_of(part.origin, self.block.strides()), part.shape);
        BoxCopy::new(origin, self.first + offset, shape)
    }
}

/// Boxes of one volume whose chunks are on their way.
pub(super) struct DecodeRequest {
    pub volume: Volume,
    pub boxes: Vec<TargetBox>,
    groups: usize,
}

/// Serves requests in the order in which they were made.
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

    /// Starts to read the chunks that `boxes` touch. The request must then be given to
    /// [`finish`](Self::finish).
    pub fn push(
        &mut self,
        reader: &Reader,
        volume: Volume,
        boxes: Vec<TargetBox>,
    ) -> DecodeRequest {
        let requested =
            ChunkGroup::for_blocks(&volume, boxes.iter().map(|target_box| target_box.block));
        let groups = requested.len();
        self.waiting.extend(requested);
        self.start(reader);
        DecodeRequest { volume, boxes, groups }
    }

    fn start(&mut self, reader: &Reader) {
        while !self.waiting.is_empty()
            && let Some(buffer) = self.ring.lease(GROUP_BYTES)
        {
            let group = self.waiting.pop_front().expect("it is not empty");
            self.started.push_back(reader.start_compressed(group, buffer).boxed());
        }
    }

    /// Waits for the oldest request's chunks, and queues the writing of its boxes.
    ///
    /// Returns why each box failed, if it did. Then its voxels are unspecified.
    pub fn finish(
        &mut self,
        reader: &Reader,
        request: &DecodeRequest,
        target: &Destination,
    ) -> Vec<Option<Error>> {
        let mut failures = vec![None; request.boxes.len()];
        let mut outcome = self.fill_margins(request, target);
        // Every group is taken, also after a failure, so that the next request finds its own.
        for _ in 0..request.groups {
            let group = self.next_group(reader);
            outcome = outcome.and(group).and_then(|group| {
                let voxel_size = request.volume.info().data_type.size();
                let unpacked = Unpacked::of(&self.client, group, voxel_size)?;
                self.ring.reclaim()?;
                self.start(reader);
                place_voxels(&unpacked, request, target, &mut failures)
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
            return Err(Error::uploads_stuck());
        };
        let started = Instant::now();
        let group = block_on(group);
        self.waited += started.elapsed();
        group.ok_or_else(Error::reader_stopped)
    }

    /// Fills the boxes that reach outside their array, before chunks overwrite what is inside.
    fn fill_margins(&self, request: &DecodeRequest, target: &Destination) -> Result<()> {
        let info = request.volume.info();
        let reaches_out = |target_box: &&TargetBox| {
            target_box.block.intersect(&info.bounds()) != Some(target_box.block)
        };
        let fill = |target_box: &TargetBox| target_box.patch(target_box.block, Origin::Fill);
        let patches = Vec::from_iter(request.boxes.iter().filter(reaches_out).map(fill));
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
    DecodeRequest { volume, boxes, .. }: &DecodeRequest,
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
            let target_box = &boxes[number];
            let Some(part) = inside.and_then(|it| it.intersect(&target_box.block)) else {
                continue;
            };
            match outcome {
                ChunkState::Absent => patches.push(target_box.patch(part, Origin::Fill)),
                ChunkState::Decoded(layout) => {
                    let first = layout.skip / info.data_type.size()
                        + cell.index_of(part.origin, layout.strides);
                    let ([_, strides @ ..], big_endian) = (layout.strides, layout.big_endian);
                    patches
                        .push(target_box.patch(part, Origin::Chunk { first, strides, big_endian }));
                }
                ChunkState::Failed(error) => {
                    failures[number].get_or_insert_with(|| error.clone());
                }
            }
        }
    }
    Ok(place(&unpacked.bytes, &patches, &info.fill, target)?)
}
