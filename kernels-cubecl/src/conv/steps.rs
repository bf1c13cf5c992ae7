//! The *steps* along the columns of a staged patch: 16 channels under one tap at a time.

use cubecl::prelude::*;
use itertools::{Itertools, iproduct};

use super::{
    fragments::{SIDE, WARPS},
    plan::{Operand, Tile},
};
use crate::memory::Buffer;

const MAX_PHASES: usize = 8;
/// The words of a step: its offset in shared memory, its first channel in the chunk, and its tap.
const WORDS: usize = 3;
/// Kernels read up to so many steps past the last, and use none of them.
const SPARE: usize = WARPS as usize;

/// The steps of one chunk, sorted by phase. Every chunk has the same.
pub(super) struct StepList {
    /// The first step of each phase and the end of the last, and then the steps.
    table: Buffer,
    pub len: usize,
    chunk_channels: usize,
    channels: usize,
    taps: usize,
}

impl StepList {
    pub fn new(operand: &Operand, tile: &Tile) -> Self {
        let (taps, per_tap) = (&operand.stencil.taps, tile.pieces / 2);
        let start = |phase| per_tap * taps.iter().filter(|tap| tap.phase < phase).count();
        let sorted = taps.iter().enumerate().sorted_by_key(|(_, tap)| tap.phase);
        let steps = iproduct!(sorted, 0..per_tap).flat_map(|((number, tap), part)| {
            [operand.slot(tile, tap) + 2 * part * operand.pitch(tile), part * SIDE, number]
        });
        let words = (0..=MAX_PHASES).map(start).chain(steps).chain([0; SPARE * WORDS]);
        Self {
            table: Buffer::upload(operand.array.client(), words.map(|it| it as u32).collect()),
            len: taps.len() * per_tap,
            chunk_channels: tile.channels(),
            channels: operand.channels,
            taps: taps.len(),
        }
    }

    pub fn arg(&self) -> StepsLaunch {
        let [len, chunk_channels, channels, taps] =
            [self.len, self.chunk_channels, self.channels, self.taps].map(|it| it as u32);
        StepsLaunch::new(self.table.arg(4), len, chunk_channels, channels, taps)
    }
}

#[derive(CubeType, CubeLaunch)]
pub(super) struct Steps {
    table: Box<[u32]>,
    pub len: u32,
    chunk_channels: u32,
    channels: u32,
    taps: u32,
}

#[cube]
impl Steps {
    pub fn first_of(&self, phase: u32) -> u32 {
        self.table[phase as usize]
    }

    /// From a voxel's slot in the first plane to its first piece in this step.
    pub fn offset(&self, step: u32) -> u32 {
        self.word(step, 0usize)
    }

    /// The weights of one output channel.
    pub fn weights(&self) -> u32 {
        self.channels * self.taps
    }

    /// Which of those belongs to a step's `column`. It is past them if the column only fills a step.
    pub fn weight(&self, chunk: u32, step: u32, column: u32) -> u32 {
        let channel = chunk * self.chunk_channels + self.word(step, 1usize) + column;
        channel * self.taps + self.word(step, 2usize)
    }

    fn word(&self, step: u32, #[comptime] word: usize) -> u32 {
        self.table[step as usize * WORDS + comptime!(MAX_PHASES + 1 + word)]
    }
}
