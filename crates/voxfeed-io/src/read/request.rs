//! Blocks that are read together, and the chunks that they touch.

use std::{collections::BTreeMap, sync::OnceLock};

use crate::{
    Block, Error, ErrorKind, Result, Volume,
    source::{
        ChunkIndex,
        output::{OutputBlock, OutputPart},
    },
};

/// Blocks, and how each has fared. A chunk that cannot be read fails only the blocks that touch it.
pub(super) struct Request {
    pub blocks: Vec<(Volume, Block)>,
    failures: Vec<OnceLock<Error>>,
    keeps_chunks: bool,
}

/// A chunk, and the numbers of blocks that touch it. No two tasks pair the same chunk and block.
pub(super) struct ChunkTask {
    pub volume: Volume,
    pub index: ChunkIndex,
    pub blocks: Vec<usize>,
    /// Whether the chunk goes into the cache.
    pub is_kept: bool,
}

pub(super) fn cancelled() -> Error {
    Error::new(ErrorKind::Cancelled, "the read was cancelled")
}

impl Request {
    pub fn new(blocks: Vec<(Volume, Block)>, keeps_chunks: bool) -> Self {
        Self { failures: vec![OnceLock::new(); blocks.len()], blocks, keeps_chunks }
    }

    pub fn is_remote(&self) -> bool {
        self.blocks.iter().any(|(volume, _)| volume.is_remote())
    }

    pub fn outputs<'a>(
        &self,
        mut buffers: impl Iterator<Item = &'a mut [u8]>,
    ) -> Vec<OutputBlock<'a>> {
        let output = |(volume, block): &(Volume, Block)| {
            let buffer = buffers.next().expect("each block has a buffer");
            OutputBlock::new(*block, volume.info().data_type.size(), buffer)
        };
        self.blocks.iter().map(output).collect()
    }

    /// Fills the blocks that reach outside their array, before chunks overwrite what is inside.
    pub fn fill_margins(&self, outputs: &mut [OutputBlock], is_remote: bool) {
        for ((volume, block), output) in self.blocks.iter().zip(outputs) {
            let info = volume.info();
            if volume.is_remote() == is_remote && block.intersect(&info.bounds()) != Some(*block) {
                output.fill(&info.fill);
            }
        }
    }

    /// A task for each chunk of the remote volumes, or of the local ones.
    pub fn tasks(&self, is_remote: bool) -> Vec<ChunkTask> {
        let mut tasks = BTreeMap::new();
        for (number, (volume, block)) in self.blocks.iter().enumerate() {
            let info = volume.info();
            let inside =
                block.intersect(&info.bounds()).filter(|_| volume.is_remote() == is_remote);
            for index in inside.iter().flat_map(|inside| inside.cells(volume.chunk_shape())) {
                let task = || ChunkTask {
                    volume: volume.clone(),
                    index,
                    blocks: Vec::new(),
                    is_kept: self.keeps_chunks,
                };
                tasks.entry((volume.id(), index)).or_insert_with(task).blocks.push(number);
            }
        }
        tasks.into_values().collect()
    }

    pub fn record(&self, task: &ChunkTask, outcome: Result<()>) {
        let Err(error) = outcome.map_err(|error| task.error(error)) else { return };
        task.blocks.iter().for_each(|&number| drop(self.failures[number].set(error.clone())));
    }

    pub fn cancel(&self) {
        for ((volume, _), failure) in self.blocks.iter().zip(&self.failures) {
            failure.get_or_init(|| cancelled().at(&volume.info().location));
        }
    }

    pub fn outcomes(&mut self) -> Vec<Result<()>> {
        self.failures.iter_mut().map(|failure| failure.take().map_or(Ok(()), Err)).collect()
    }
}

impl ChunkTask {
    /// The task that only loads a volume that is one compressed stream.
    pub fn of_stream(volume: Volume) -> Self {
        Self { volume, index: [0; 4], blocks: Vec::new(), is_kept: true }
    }

    pub fn cell(&self) -> Block {
        Block::cell(self.index, self.volume.chunk_shape())
    }

    pub fn error(&self, error: Error) -> Error {
        self.volume.chunk_error(self.index, error)
    }

    /// Cuts this task into tasks of at most `most` blocks at one depth, which share their reads.
    pub fn into_layers(self, request: &Request, most: usize) -> Vec<Self> {
        let depth = |number: usize| request.blocks[number].1.origin[1];
        let layers = self
            .blocks
            .chunk_by(|&a, &b| depth(a) == depth(b))
            .flat_map(|layer| layer.chunks(most));
        layers
            .map(|blocks| Self { volume: self.volume.clone(), blocks: blocks.into(), ..self })
            .collect()
    }

    pub fn parts<'a>(&self, outputs: &'a [OutputBlock]) -> Vec<OutputPart<'a>> {
        // Chunks on the array's edge are stored whole, and their padding is not the fill value.
        let inside = self.cell().intersect(&self.volume.info().bounds());
        // SAFETY: one task pairs this chunk with these blocks, it asks once, and chunks do not overlap.
        self.blocks.iter().filter_map(|&number| unsafe { outputs[number].part(inside?) }).collect()
    }
}
