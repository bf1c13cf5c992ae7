//! Blocks that are wanted together, and the chunks that they touch.

use std::{collections::BTreeMap, sync::OnceLock};

use crate::{
    Block, Error, Result, Volume,
    chunk::{Canvas, Patch},
    source::ChunkIndex,
};

pub(crate) const CANCELLED: &str = "the read was cancelled";

/// Blocks, and how each has fared. A chunk that cannot be read fails only the blocks that touch it.
pub(crate) struct Request {
    pub blocks: Vec<(Volume, Block)>,
    failures: Vec<OnceLock<Error>>,
}

/// A chunk, and the numbers of blocks that touch it. No two jobs pair the same chunk and block.
pub(crate) struct Job {
    pub volume: Volume,
    pub index: ChunkIndex,
    pub blocks: Vec<usize>,
}

impl Request {
    pub fn new(blocks: Vec<(Volume, Block)>) -> Self {
        Self { failures: vec![OnceLock::new(); blocks.len()], blocks }
    }

    pub fn is_remote(&self) -> bool {
        self.blocks.iter().any(|(volume, _)| volume.is_remote())
    }

    pub fn canvases<'a>(&self, mut buffers: impl Iterator<Item = &'a mut [u8]>) -> Vec<Canvas<'a>> {
        let canvas = |(volume, block): &(Volume, Block)| {
            let buffer = buffers.next().expect("each block has a buffer");
            Canvas::new(*block, volume.info().data_type.size(), buffer)
        };
        self.blocks.iter().map(canvas).collect()
    }

    /// Fills the blocks that reach outside their array, before chunks overwrite what is inside.
    pub fn fill_margins(&self, canvases: &mut [Canvas], is_remote: bool) {
        for ((volume, block), canvas) in self.blocks.iter().zip(canvases) {
            let info = volume.info();
            if volume.is_remote() == is_remote && block.intersect(&info.bounds()) != Some(*block) {
                canvas.fill(&info.fill);
            }
        }
    }

    pub fn jobs(&self, is_remote: bool) -> Vec<Job> {
        let mut jobs = BTreeMap::new();
        for (number, (volume, block)) in self.blocks.iter().enumerate() {
            let info = volume.info();
            let inside =
                block.intersect(&info.bounds()).filter(|_| volume.is_remote() == is_remote);
            for index in inside.iter().flat_map(|inside| inside.cells(info.chunk_shape)) {
                let job = || Job { volume: volume.clone(), index, blocks: Vec::new() };
                jobs.entry((volume.id(), index)).or_insert_with(job).blocks.push(number);
            }
        }
        jobs.into_values().collect()
    }

    pub fn note(&self, job: &Job, outcome: Result<(), String>) {
        let Err(reason) = outcome else { return };
        let error = job.error(reason);
        job.blocks.iter().for_each(|&number| drop(self.failures[number].set(error.clone())));
    }

    pub fn cancel(&self) {
        for ((volume, _), failure) in self.blocks.iter().zip(&self.failures) {
            failure.get_or_init(|| Error::invalid(&volume.info().location, CANCELLED));
        }
    }

    pub fn outcomes(&mut self) -> Vec<Result<()>> {
        self.failures.iter_mut().map(|failure| failure.take().map_or(Ok(()), Err)).collect()
    }
}

impl Job {
    pub fn cell(&self) -> Block {
        Block::cell(self.index, self.volume.info().chunk_shape)
    }

    pub fn error(&self, reason: String) -> Error {
        let location = self.volume.info().location.clone();
        Error::Chunk { location, chunk: self.volume.source.chunk_name(self.index), reason }
    }

    /// Cuts it into jobs of at most `most` blocks at one depth, which share their reads.
    pub fn into_layers(self, request: &Request, most: usize) -> Vec<Self> {
        let depth = |number: usize| request.blocks[number].1.origin[1];
        let layers = self
            .blocks
            .chunk_by(|&a, &b| depth(a) == depth(b))
            .flat_map(|layer| layer.chunks(most));
        layers
            .map(|blocks| Self {
                volume: self.volume.clone(),
                index: self.index,
                blocks: blocks.into(),
            })
            .collect()
    }

    pub fn patches<'a>(&self, canvases: &'a [Canvas]) -> Vec<Patch<'a>> {
        // Chunks on the array's edge are stored whole, and their padding is not the fill value.
        let inside = self.cell().intersect(&self.volume.info().bounds());
        // SAFETY: one job pairs this chunk with these blocks, it asks once, and chunks do not overlap.
        self.blocks
            .iter()
            .filter_map(|&number| unsafe { canvases[number].patch(inside?) })
            .collect()
    }
}
