//! Scans a weave, with a kernel of our own on voxfeed's walk.
//!
//! A thin fiber under a scanner's Gaussian blur is a Gaussian tube, so the blur is in closed form.

use std::ops::Range;

use voxfeed::{
    DataType, Device, Image, Seed,
    cubecl::{self, prelude::*},
    kernels::{
        random::normal,
        walk::{Access, Walk, WalkPlan},
    },
};

use super::weave::{FIBER_PITCH, MOST_PITCHES_ASTRAY, SHEET_PITCH, Weave};

// Grey values, and the widths of the blur in voxels.
const AIR: f32 = 45.0;
const SHEET: f32 = 35.0;
const FIBER: f32 = 110.0;
const NOISE: f32 = 14.0;
const SHEET_SIGMA: f32 = 4.0;
const FIBER_SIGMA: f32 = 1.6;

/// A weave on a device.
pub struct Scanner<'a> {
    weave: &'a Weave,
    device: &'a Device,
    relief: Image,
    centres: Image,
}

impl<'a> Scanner<'a> {
    pub fn new(weave: &'a Weave, device: &'a Device) -> anyhow::Result<Self> {
        let relief = Image::upload(device, &[1, 1, weave.size, weave.size], &weave.relief)?;
        let centres =
            Image::upload(device, &[1, 1, weave.centres.len(), 2], weave.centres.as_flattened())?;
        Ok(Self { weave, device, relief, centres })
    }

    /// Some slices, as `u8`.
    pub fn scan(&self, slices: Range<usize>, noise: Seed) -> anyhow::Result<Image> {
        let Weave { size, sheets, fibers, .. } = *self.weave;
        anyhow::ensure!(slices.end <= size, "a phantom of size {size} has no slices {slices:?}");
        let scan = Image::empty(self.device, &[1, 1, slices.len(), size, size], DataType::U8)?;
        let client = self.device.client();
        let walk = WalkPlan::new(&client, Access::Stream, slices.len() * size, size);
        let geometry = GeometryLaunch::new(
            self.relief.array().arg(),
            self.centres.array().arg(),
            size as u32,
            sheets as u32,
            fibers as u32,
            slices.start as u32,
        );
        let (key_low, key_high) = (noise.bits() as u32, (noise.bits() >> 32) as u32);
        let (cubes, units, voxels) = (walk.cube_count(), walk.cube_dim(), scan.array().arg());
        // SAFETY: the walk covers the scan, whose slices the relief has. Sheets and fibers are clamped
        // to those that have centres.
        unsafe {
            scan_weave::launch_unchecked(
                &client,
                cubes,
                units,
                voxels,
                geometry,
                key_low,
                key_high,
                walk.arg(),
            );
        }
        Ok(scan)
    }
}

#[derive(CubeType, CubeLaunch)]
struct Geometry {
    relief: Box<[f32]>,
    centres: Box<[f32]>,
    size: u32,
    sheets: u32,
    fibers: u32,
    first_slice: u32,
}

#[cube(launch_unchecked)]
fn scan_weave(scan: &mut [u8], geometry: Geometry, key_low: u32, key_high: u32, walk: Walk) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let (z, y) = (geometry.first_slice + run.row / geometry.size, run.row % geometry.size);
        for x in range_stepped(run.first, run.end, walk.lanes()) {
            let unbent = y as f32 - geometry.relief[(z * geometry.size + x) as usize];
            let sheet = nearest(unbent, SHEET_PITCH, geometry.sheets);
            let depth = unbent - sheet as f32 * comptime!(SHEET_PITCH as f32);
            let fibers =
                layer(&geometry, 2 * sheet, z, x, y) + layer(&geometry, 2 * sheet + 1, x, z, y);
            let noise = normal::<Const<1>>(run.offset + x, key_low, key_high).extract(0usize);
            let grey =
                AIR + SHEET * gaussian(depth * depth, SHEET_SIGMA) + FIBER * fibers + NOISE * noise;
            scan[(run.offset + x) as usize] = grey.clamp(0.0, 255.0) as u8;
        }
    }
}

/// The summed profiles of a layer's fibers around a voxel.
#[cube]
fn layer(geometry: &Geometry, layer: u32, across: u32, along: u32, y: u32) -> f32 {
    let astray = comptime!(MOST_PITCHES_ASTRAY as u32);
    let middle = nearest(across as f32, FIBER_PITCH, geometry.fibers);
    let mut sum = 0.0f32;
    for fiber in middle.max(astray) - astray..(middle + astray + 1).min(geometry.fibers) {
        let centre = 2 * ((layer * geometry.fibers + fiber) * geometry.size + along) as usize;
        let sideways = across as f32 - geometry.centres[centre];
        let upwards = y as f32 - geometry.centres[centre + 1];
        sum += gaussian(sideways * sideways + upwards * upwards, FIBER_SIGMA);
    }
    sum
}

/// Of `count` things that lie `pitch` apart, the one nearest to `position`.
#[cube]
fn nearest(position: f32, #[comptime] pitch: usize, count: u32) -> u32 {
    ((position / comptime!(pitch as f32) + 0.5).max(0.0) as u32).min(count - 1)
}

#[cube]
fn gaussian(squared_distance: f32, sigma: f32) -> f32 {
    (-squared_distance / (2.0 * sigma * sigma)).exp()
}
