//! How units share out a grid of rows and columns: the one thing that differs between devices.
//!
//! Rows are cut into *runs*, and units form *teams*. On a GPU a team of several lanes takes one
//! run, with neighbouring lanes on neighbouring columns. On the CPU a team is one thread, which
//! takes a long stretch of runs. A kernel is the same for both:
//!
//! ```
//! # mod voxfeed { pub use voxfeed_kernels as kernels; }
//! use cubecl::prelude::*;
//! use voxfeed::kernels::{DeviceArray, walk::{Access, Walk, WalkPlan}};
//!
//! #[cube(launch_unchecked)]
//! fn double(input: &[f32], output: &mut [f32], walk: Walk) {
//!     for index in walk.first_run()..walk.end_run() {
//!         let run = walk.run(index);
//!         for column in range_stepped(run.first, run.end, walk.lanes()) {
//!             let at = (run.offset + column) as usize;
//!             output[at] = 2.0 * input[at];
//!         }
//!     }
//! }
//!
//! /// `input` is `f32`.
//! fn doubled(input: &DeviceArray) -> voxfeed::kernels::Result<DeviceArray> {
//!     let (client, output) = (input.client(), input.empty_like()?);
//!     let walk = WalkPlan::new(client, Access::Stream, 1, input.len());
//!     let (cubes, units) = (walk.cube_count(), walk.cube_dim());
//!     // SAFETY: the walk covers both arrays, and no more.
//!     unsafe { double::launch_unchecked(client, cubes, units, input.arg(), output.arg(), walk.arg()) };
//!     Ok(output)
//! }
//! # fn main() {}
//! ```
//!
//! A flat list of independent items needs less: [`items`] in the kernel, and [`spread`] to launch it.

#![allow(missing_docs, reason = "CubeCL's macros add undocumented public items")]

pub(crate) mod crew;
mod grid;
mod list;
mod pieces;
pub(crate) mod team;

use cubecl::{prelude::*, std::FastDivmod};
pub(crate) use grid::{Grid, Place};
pub use list::{items, spread};
pub(crate) use pieces::{Piece, Pieces};

const GPU_CUBE_UNITS: u32 = 256;
/// A march needs many registers, and small cubes share those out best.
const GPU_MARCH_UNITS: u32 = 64;
const GPU_PLANE_UNITS: u32 = 32;
/// In lanes of `f32`, on any device.
pub(crate) const WIDEST_VECTOR: usize = 16;

/// How a kernel touches memory, which decides the shape of a GPU's teams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// It reads and writes along the row.
    Stream,
    /// It reads at scattered positions. A plane covers a few short rows, whose reads lie close together.
    Gather,
    /// It adds up each run with [`Walk::team_sum`].
    Reduce,
    /// It does much work for each column, so a lane takes just one. Teams can add up, too.
    March,
}

/// The host's side of a [`Walk`]: the launch geometry for a grid on a device.
#[derive(Clone, Copy, Debug)]
pub struct WalkPlan {
    columns: u32,
    run_length: u32,
    runs_per_row: u32,
    runs: u32,
    runs_per_team: u32,
    lanes: u32,
    units: u32,
}

impl WalkPlan {
    /// Plans a walk. How a row is cut does not depend on the number of rows.
    ///
    /// # Panics
    ///
    /// If the grid has more than 2^31 runs or columns, which no [`DeviceArray`](crate::DeviceArray) has.
    pub fn new(client: &Client, access: Access, rows: usize, columns: usize) -> Self {
        let cores = client.properties().hardware.num_cpu_cores;
        let (lanes, run_length) = match (cores, access) {
            (Some(_), Access::March) => (1, 32),
            (Some(_), _) => (1, 1024),
            (None, Access::Stream) => (GPU_PLANE_UNITS, 128),
            (None, Access::Gather) => (8, 128),
            (None, Access::Reduce) => (GPU_PLANE_UNITS, if columns < 1 << 18 { 256 } else { 1024 }),
            (None, Access::March) => (GPU_PLANE_UNITS, GPU_PLANE_UNITS),
        };
        let narrow = |count: usize| {
            assert!(count <= 1 << 31, "the grid is indexed with 31 bits");
            count as u32
        };
        let columns = narrow(columns);
        let runs_per_row = columns.div_ceil(run_length);
        let runs = narrow(rows * runs_per_row as usize);
        let runs_per_team = cores.map_or(1, |cores| runs.div_ceil(cores).max(1));
        let gpu_units = if access == Access::March { GPU_MARCH_UNITS } else { GPU_CUBE_UNITS };
        let units = cores.map_or(gpu_units, |_| runs.div_ceil(runs_per_team).max(1));
        Self { columns, run_length, runs_per_row, runs, runs_per_team, lanes, units }
    }

    /// The cubes to launch.
    pub fn cube_count(&self) -> CubeCount {
        let teams = self.runs.div_ceil(self.runs_per_team);
        CubeCount::Static(teams.div_ceil(self.units / self.lanes).max(1), 1, 1)
    }

    /// The units of a cube.
    pub fn cube_dim(&self) -> CubeDim {
        CubeDim::new_1d(self.units)
    }

    /// The kernel's argument.
    pub fn arg(&self) -> WalkLaunch {
        WalkLaunch::new(
            self.columns,
            self.run_length,
            self.runs_per_row,
            self.runs,
            self.runs_per_team,
            self.lanes,
        )
    }

    pub(crate) fn runs_per_row(&self) -> usize {
        self.runs_per_row as usize
    }
}

/// The widest vector of `f32` that suits the device and divides a row of `len` elements.
pub fn vector_size(client: &Client, len: usize) -> VectorSize {
    let widest = if is_cpu(client) { WIDEST_VECTOR } else { 4 };
    1 << (len | widest).trailing_zeros()
}

pub(crate) fn is_cpu(client: &Client) -> bool {
    client.properties().hardware.num_cpu_cores.is_some()
}

/// The rows of an `[N, C, Z, Y, X]` array, for a walk that has a row for each.
#[derive(CubeType, CubeLaunch)]
pub(crate) struct Rows {
    channels: FastDivmod<u32>,
    depth: FastDivmod<u32>,
    height: FastDivmod<u32>,
}

#[derive(CubeType)]
pub(crate) struct Row {
    pub sample: u32,
    /// Counted through the batch.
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

/// A unit's share of the grid.
#[derive(CubeType, CubeLaunch)]
pub struct Walk {
    columns: u32,
    run_length: u32,
    /// LLVM moves a plain division into the loop over columns.
    runs_per_row: FastDivmod<u32>,
    runs: u32,
    runs_per_team: u32,
    #[cube(comptime)]
    team_size: u32,
}

/// A stretch of one row.
#[derive(CubeType)]
pub struct Run {
    /// The row's number.
    pub row: u32,
    /// The index of the row's column 0 in a contiguous grid.
    pub offset: u32,
    /// The run's first column.
    pub start: u32,
    /// This unit's first column.
    pub first: u32,
    /// One past the run's last column.
    pub end: u32,
}

#[cube]
impl Walk {
    /// The distance between a unit's columns.
    pub fn lanes(&self) -> u32 {
        comptime!(self.team_size).runtime()
    }

    /// The first run of this unit's team.
    pub fn first_run(&self) -> u32 {
        let team = CUBE_POS_X * (CUBE_DIM_X / self.lanes()) + UNIT_POS_X / self.lanes();
        team * self.runs_per_team
    }

    /// One past its last run.
    pub fn end_run(&self) -> u32 {
        (self.first_run() + self.runs_per_team).min(self.runs)
    }

    /// Where run `index` lies.
    pub fn run(&self, index: u32) -> Run {
        let (row, number) = self.runs_per_row.div_mod(index);
        let start = number * self.run_length;
        Run {
            row,
            offset: row * self.columns,
            start,
            first: start + UNIT_POS_X % self.lanes(),
            end: (start + self.run_length).min(self.columns),
        }
    }

    /// Whether a unit has its runs to itself, as on the CPU.
    pub fn is_alone(&self) -> comptime_type!(bool) {
        comptime!(self.team_size == 1)
    }

    /// The least `value` in the team, on the same terms as `team_sum`.
    pub fn team_min(&self, value: f32) -> f32 {
        self.gather();
        if comptime!(self.team_size > 1) { plane_min(value) } else { value }
    }

    /// The greatest `value` in the team, on the same terms.
    pub fn team_max(&self, value: f32) -> f32 {
        self.gather();
        if comptime!(self.team_size > 1) { plane_max(value) } else { value }
    }

    /// The sum of `value` over the team. Not for [`Access::Gather`], whose teams are not planes.
    pub fn team_sum<T: Numeric + PlaneNumeric>(&self, value: T) -> T {
        self.gather();
        if comptime!(self.team_size > 1) { plane_sum(value) } else { value }
    }

    /// CubeCL combines only the lanes that arrive together, and a loop may have held some up.
    fn gather(&self) {
        if comptime!(self.team_size > 1) {
            sync_plane();
        }
    }
}
