use cubecl::prelude::*;

use crate::{
    DeviceArray, Error, Rank, Result, Table,
    components::{
        Connectivity, Labelling,
        seeded::{Seeds, seeded},
    },
    memory::{
        F32, U8,
        table::{Records, float_at, record_of, word},
    },
    walk::{Access, Coordinates, VoxelGrid, Walk, WalkPlan},
};

/// The tangent of 22.5°, in OpenCV's 15 bits.
const SECTOR: f32 = 13573.0 / 32768.0;

/// OpenCV's Canny edge detector, from an image's gradient.
#[derive(Clone, Debug)]
pub struct CannyDetector {
    thresholds: Records,
    is_euclidean: bool,
}

impl CannyDetector {
    /// Each sample has a low and a high threshold for the gradient's Euclidean or Manhattan length.
    pub fn new(table: &Table, thresholds: &[[f64; 2]], is_euclidean: bool) -> Self {
        let power = if is_euclidean { 2 } else { 1 };
        let record = |&[a, b]: &[f64; 2]| [a.min(b), a.max(b)].map(|it| word(it.powi(power)));
        let thresholds = Vec::from_iter(thresholds.iter().copied().map(Some));
        Self { thresholds: table.records(&thresholds, record), is_euclidean }
    }

    /// A `u8` mask of the edges, from the `gradient`'s component along each axis.
    ///
    /// # Errors
    ///
    /// Unless there are two or three `f32` components of one shape, with as many samples as there
    /// are thresholds.
    pub fn launch(&self, gradient: &[DeviceArray]) -> Result<DeviceArray> {
        let ([first, _] | [first, _, _]) = gradient else {
            return Err(Error::Mismatch("a gradient has 2 or 3 parts".into()));
        };
        let (client, rank) = (first.client(), Rank::new(gradient.len())?);
        for part in gradient {
            part.expect_exactly("finding edges", client, F32, first.shape())?;
        }
        let (samples, classes) = (first.shape()[0], first.empty_of(U8)?);
        let words = self.thresholds.arg(client, samples)?;
        if first.is_empty() {
            return Ok(classes);
        }
        let walk = WalkPlan::new(client, Access::Stream, samples, first.len() / samples);
        // SAFETY: the walk covers the arrays, and a neighbour is read only if it exists.
        unsafe {
            classify::launch_unchecked(
                client,
                walk.cube_count(),
                walk.cube_dim(),
                GradientLaunch::new(
                    gradient.iter().map(DeviceArray::arg).collect(),
                    self.is_euclidean,
                ),
                classes.arg(),
                words,
                self.thresholds.start,
                VoxelGrid::arg(first.shape(), rank),
                walk.arg(),
            );
        }
        seeded(&classes, Labelling::new(Connectivity::Corners), Seeds::Strong)
    }
}

#[derive(CubeType, CubeLaunch)]
struct Gradient {
    parts: Sequence<Box<[f32]>>,
    #[cube(comptime)]
    is_euclidean: bool,
}

#[cube]
impl Gradient {
    /// The gradient's length at `at`. A Euclidean length stays squared.
    fn strength(&self, at: u32) -> f32 {
        let mut sum = 0.0f32;
        #[unroll]
        for axis in 0..self.parts.len() {
            let part = self.parts[axis][at as usize];
            sum += if comptime!(self.is_euclidean) { part * part } else { part.abs() };
        }
        sum
    }

    fn strength_near(
        &self,
        grid: &VoxelGrid,
        place: &Coordinates,
        at: u32,
        dz: i32,
        dy: i32,
        dx: i32,
    ) -> f32 {
        let there = select(grid.has(place, dz, dy, dx), grid.moved(at, dz, dy, dx), at);
        select(there == at, 0.0f32, self.strength(there))
    }

    /// Whether `at` is stronger than both neighbours along the nearest of the lattice's directions.
    fn is_ridge(&self, grid: &VoxelGrid, at: u32, own: f32) -> bool {
        let (rank, place) = (self.parts.len(), grid.locate(at));
        let gz =
            if comptime!(rank == 3) { self.parts[0usize][at as usize] } else { 0.0f32.runtime() };
        let gy = self.parts[comptime!(rank - 2)][at as usize];
        let gx = self.parts[comptime!(rank - 1)][at as usize];
        let least = SECTOR * gz.abs().max(gy.abs()).max(gx.abs());
        let (dz, dy, dx) = (step(gz, least), step(gy, least), step(gx, least));
        let ahead = self.strength_near(grid, &place, at, dz, dy, dx);
        let behind = self.strength_near(grid, &place, at, -dz, -dy, -dx);
        // Along an axis, the first of two equals wins.
        let later = select(dz + dy + dx > 0, ahead, behind);
        let earlier = select(dz + dy + dx > 0, behind, ahead);
        own > earlier && (own > later || (own == later && dz.abs() + dy.abs() + dx.abs() == 1))
    }
}

#[cube]
fn step(part: f32, least: f32) -> i32 {
    i32::cast_from(part >= least) - i32::cast_from(part <= -least)
}

/// Writes 1 for a weak edge, 2 for a strong one, and 0 elsewhere.
#[cube(launch_unchecked)]
fn classify(
    gradient: &Gradient,
    classes: &mut [u8],
    words: &[u32],
    records: u32,
    grid: VoxelGrid,
    walk: Walk,
) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let record = record_of(words, records, run.row);
        let (low, high) = (float_at(words, record), float_at(words, record + 1));
        for column in range_stepped(run.first, run.end, walk.lanes()) {
            let at = run.offset + column;
            let own = gradient.strength(at);
            let mut class = 0u32;
            if own > low {
                class =
                    u32::cast_from(gradient.is_ridge(&grid, at, own)) << u32::cast_from(own > high);
            }
            classes[at as usize] = class as u8;
        }
    }
}
