//! The walk over a grid of rows and columns.

use cubecl::{prelude::*, std::FastDivmod};

use super::{
    hardware::{GPU_CUBE_UNITS, with_aligned_stack},
    plane,
};

/// A march needs many registers, and small cubes share those out best.
const GPU_MARCH_UNITS: u32 = 64;

/// How a kernel touches memory, which decides how a GPU's units share the runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// The kernel reads and writes along the row.
    Stream,
    /// The kernel reads at scattered positions. A plane covers a few short rows, whose reads lie
    /// close together.
    Gather,
    /// The kernel adds up each run with [`Walk::plane_sum`].
    Reduce,
    /// The kernel does much work for each column, so a lane takes just one. It can use
    /// [`Walk::plane_sum`] too.
    March,
}

/// The host's side of a [`Walk`]: the launch geometry for a grid on a device.
#[derive(Clone, Copy, Debug)]
pub struct WalkPlan {
    columns: u32,
    run_length: u32,
    runs_per_row: u32,
    runs: u32,
    /// A *group* is the units that share a run: a plane, or for a gather a part of one.
    runs_per_group: u32,
    lanes: u32,
    units: u32,
}

impl WalkPlan {
    /// Plans a walk over so many `rows` of so many `columns`. How a row is cut does not depend on
    /// the number of rows.
    ///
    /// # Panics
    ///
    /// If the grid has more than 2^31 runs or columns, which no [`DeviceArray`](crate::DeviceArray)
    /// has.
    pub fn new(client: &Client, access: Access, rows: usize, columns: usize) -> Self {
        let cores = client.properties().hardware.num_cpu_cores;
        let plane_size = plane::size_on(client);
        let (lanes, run_length) = match (cores, access) {
            (Some(_), Access::March) => (1, 32),
            (Some(_), _) => (1, 1024),
            (None, Access::Stream) => (plane_size, 128),
            (None, Access::Gather) => (plane_size.min(8), 128),
            (None, Access::Reduce) => (plane_size, if columns < 1 << 18 { 256 } else { 1024 }),
            (None, Access::March) => (plane_size, plane_size),
        };
        let narrow = |count: usize| {
            assert!(count <= 1 << 31, "the grid is indexed with 31 bits");
            count as u32
        };
        let columns = narrow(columns);
        let runs_per_row = columns.div_ceil(run_length);
        let runs = narrow(rows.saturating_mul(runs_per_row as usize));
        let runs_per_group = cores.map_or(1, |cores| runs.div_ceil(cores).max(1));
        let gpu_units =
            if access == Access::March { GPU_MARCH_UNITS.max(plane_size) } else { GPU_CUBE_UNITS };
        let units = cores.map_or(gpu_units, |_| runs.div_ceil(runs_per_group).max(1));
        Self { columns, run_length, runs_per_row, runs, runs_per_group, lanes, units }
    }

    /// The number of cubes to launch.
    pub fn cube_count(&self) -> CubeCount {
        let groups = self.runs.div_ceil(self.runs_per_group);
        CubeCount::Static(groups.div_ceil(self.units / self.lanes).max(1), 1, 1)
    }

    /// The number of units in each cube.
    pub fn cube_dim(&self) -> CubeDim {
        CubeDim::new_1d(self.units)
    }

    /// The argument for the kernel's [`Walk`].
    pub fn arg(&self) -> WalkLaunch {
        WalkLaunch::new(
            self.columns,
            self.run_length,
            self.runs_per_row,
            self.runs,
            self.runs_per_group,
            self.lanes,
        )
    }

    pub(crate) fn runs_per_row(&self) -> usize {
        self.runs_per_row as usize
    }
}

/// In a kernel, this unit's share of a grid of rows and columns. A [`WalkPlan`] makes it.
#[derive(CubeType, CubeLaunch)]
pub struct Walk {
    columns: u32,
    run_length: u32,
    /// LLVM moves a plain division into the loop over columns.
    runs_per_row: FastDivmod<u32>,
    runs: u32,
    runs_per_group: u32,
    #[cube(comptime)]
    group_size: u32,
}

/// A stretch of one row, which the lanes of a [`Walk`] share.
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
    /// The number of units that share a run, and so the distance between this unit's columns.
    pub fn lanes(&self) -> u32 {
        comptime!(self.group_size).runtime()
    }

    /// The index of this unit's first run.
    pub fn first_run(&self) -> u32 {
        let group = CUBE_POS_X * (CUBE_DIM_X / self.lanes()) + UNIT_POS_X / self.lanes();
        group * self.runs_per_group
    }

    /// One past the index of this unit's last run.
    pub fn end_run(&self) -> u32 {
        with_aligned_stack((self.first_run() + self.runs_per_group).min(self.runs))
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
        comptime!(self.group_size == 1)
    }

    /// The least `value` among the lanes of this run, which must all call it. Not for
    /// [`Access::Gather`].
    pub fn plane_min(&self, value: f32) -> f32 {
        self.converge();
        if comptime!(self.group_size > 1) { plane_min(value) } else { value }
    }

    /// The greatest `value` among the lanes of this run, which must all call it. Not for
    /// [`Access::Gather`].
    pub fn plane_max(&self, value: f32) -> f32 {
        self.converge();
        if comptime!(self.group_size > 1) { plane_max(value) } else { value }
    }

    /// The sum of `value` over the lanes of this run, which must all call it. Not for
    /// [`Access::Gather`], where a plane has several runs.
    pub fn plane_sum<T: Numeric + PlaneNumeric>(&self, value: T) -> T {
        self.converge();
        if comptime!(self.group_size > 1) { plane_sum(value) } else { value }
    }

    /// CubeCL combines only the lanes that arrive together, and a loop may have held some up.
    fn converge(&self) {
        if comptime!(self.group_size > 1) {
            sync_plane();
        }
    }
}
