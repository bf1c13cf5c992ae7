//! Where a row of a batch lies.

use cubecl::{prelude::*, std::FastDivmod};

/// The rows of an `[N, C, Z, Y, X]` array, for a walk that has a row for each.
#[derive(CubeType, CubeLaunch)]
pub(crate) struct Rows {
    channels: FastDivmod<u32>,
    depth: FastDivmod<u32>,
    height: FastDivmod<u32>,
}

/// Where a row lies in its batch.
#[derive(CubeType)]
pub(crate) struct Row {
    pub sample: u32,
    /// The channel, counted through the batch.
    pub channel: u32,
    pub z: u32,
    pub y: u32,
}

impl Rows {
    pub fn arg([_, channels, depth, height, _]: [usize; 5]) -> RowsLaunch {
        RowsLaunch::new(channels as u32, depth as u32, height as u32)
    }
}

#[cube]
impl Rows {
    pub fn locate(&self, row: u32) -> Row {
        let (slice, y) = self.height.div_mod(row);
        let (channel, z) = self.depth.div_mod(slice);
        Row { sample: self.channels.div(channel), channel, z, y }
    }
}
