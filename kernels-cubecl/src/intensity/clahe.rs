use cubecl::prelude::*;

use crate::{
    Border, DeviceArray, Rank, Result, Table,
    math::{
        border::fold,
        missing::{is_present, mean_of_present},
        summary::{MAXIMUM, MINIMUM, SUMMARY_LEN},
    },
    memory::{
        F32, U32,
        table::{Records, record_of},
    },
    walk::{Access, VoxelGrid, Walk, WalkPlan, cube},
};

const LEVELS: u32 = 256;
/// The curve of a tile whose voxels are all missing.
const NO_CURVE: u32 = u32::MAX;

/// Contrast-limited adaptive histogram equalisation, as OpenCV has it for 8 bits, and also in 3D.
/// Values are rounded to 256 levels within a range.
///
/// Missing voxels stay, and are left out of the histograms.
#[derive(Clone, Debug)]
pub struct ClaheFilter {
    /// The most voxels that a tile's bin keeps.
    caps: Records,
    lengths: [usize; 3],
    tiles: [usize; 3],
    tile: [usize; 3],
}

impl ClaheFilter {
    /// A filter for arrays of ZYX `lengths` that are cut into so many `tiles`. Each sample has a
    /// clip limit, as a multiple of a flat histogram's height. A limit of 0 clips nothing.
    pub fn new(table: &Table, lengths: [usize; 3], tiles: [u8; 3], limits: &[f64]) -> Self {
        let tiles = tiles.map(|count| usize::from(count.max(1)));
        // If any axis must be padded, OpenCV pads them all.
        let is_padded = (0..3).any(|axis| !lengths[axis].is_multiple_of(tiles[axis]));
        let tile = [0, 1, 2].map(|axis| {
            lengths[axis] / tiles[axis]
                + usize::from(is_padded && (axis > 0 || lengths[0] > 1 || tiles[0] > 1))
        });
        let flat = tile.iter().product::<usize>() as f64 / f64::from(LEVELS);
        let cap =
            |&limit: &f64| [if limit > 0.0 { ((limit * flat) as u32).max(1) } else { u32::MAX }];
        let limits = Vec::from_iter(limits.iter().copied().map(Some));
        Self { caps: table.records(&limits, cap), lengths, tiles, tile }
    }

    /// Equalises `image`. Each channel's range is that of its
    /// [summary](crate::statistics::summarise) in `ranges`.
    ///
    /// # Errors
    ///
    /// Unless `image` is `f32` of the lengths and samples that were given, and `ranges` has a
    /// summary for each channel.
    pub fn launch(&self, image: &DeviceArray, ranges: &DeviceArray) -> Result<DeviceArray> {
        let (client, [samples, channels, ..], [z, y, x]) =
            (image.client(), image.shape(), self.lengths);
        image.expect_exactly("CLAHE", client, F32, [samples, channels, z, y, x])?;
        ranges.expect_exactly("a range", client, F32, [samples, channels, 1, 1, SUMMARY_LEN])?;
        let (output, words) = (image.empty_like()?, self.caps.arg(client, samples)?);
        if image.is_empty() {
            return Ok(output);
        }
        DeviceArray::checked_len([1, 1, self.tile[0], self.tile[1], self.tile[2]])?;
        let tasks = image.channels() * self.tiles.iter().product::<usize>();
        let curves = DeviceArray::empty(client, U32, [1, 1, 1, tasks, LEVELS as usize])?;
        let tiling = || {
            let [z, y, x] = [0, 1, 2].map(|axis| {
                TileAxisLaunch::new(
                    self.tiles[axis] as u32,
                    self.tile[axis] as u32,
                    (self.tile[axis] as f32).recip(),
                )
            });
            TilingLaunch::new(z, y, x, ranges.arg(), VoxelGrid::arg(image.shape(), Rank::Three))
        };
        let (cubes, units) = cube::geometry(client, tasks);
        let walk = WalkPlan::new(client, Access::Stream, image.len() / x, x);
        // SAFETY: voxels are folded into their channel, tiles clamped to the tiling, and levels to a curve.
        unsafe {
            let (caps, tasks) = (self.caps.start, tasks as u32);
            fit::launch_unchecked(
                client,
                cubes,
                units,
                image.arg(),
                curves.arg(),
                words,
                caps,
                tiling(),
                tasks,
            );
            let (cubes, units, is_flat) = (walk.cube_count(), walk.cube_dim(), self.tiles[0] == 1);
            blend::launch_unchecked(
                client,
                cubes,
                units,
                image.arg(),
                curves.arg(),
                output.arg(),
                tiling(),
                walk.arg(),
                0,
                is_flat,
            );
        }
        Ok(output)
    }
}

#[derive(CubeType, CubeLaunch)]
struct TileAxis {
    tiles: u32,
    length: u32,
    inverse: f32,
}

/// The tiles whose centres lie to either side of a voxel, and the weight of the second.
#[derive(CubeType)]
struct TilePair {
    low: u32,
    high: u32,
    weight: f32,
}

#[cube]
impl TileAxis {
    fn voxel(&self, tile: u32, step: u32, length: u32) -> u32 {
        fold((tile * self.length + step) as i32, length, comptime!(Border::Mirror))
    }

    fn around(&self, at: u32, zero: u32) -> TilePair {
        let position = product(at as f32, self.inverse, zero) - 0.5;
        let (next, last) = ((position.floor() + 1.0) as u32, self.tiles - 1);
        let weight = position - position.floor();
        TilePair { low: (next.max(1) - 1).min(last), high: next.min(last), weight }
    }
}

#[derive(CubeType, CubeLaunch)]
struct Tiling {
    z: TileAxis,
    y: TileAxis,
    x: TileAxis,
    ranges: Box<[f32]>,
    grid: VoxelGrid,
}

/// The values of a channel's lowest and highest level.
#[derive(CubeType)]
struct Levels {
    low: f32,
    high: f32,
    per_unit: f32,
}

#[cube]
impl Levels {
    fn of(tiling: &Tiling, channel: u32) -> Levels {
        let at = channel as usize * SUMMARY_LEN;
        let (low, high) = (tiling.ranges[at + MINIMUM], tiling.ranges[at + MAXIMUM]);
        Levels { low, high, per_unit: select(high > low, 255.0 / (high - low), 0.0f32) }
    }

    fn value(&self, level: f32) -> f32 {
        (self.low + level * ((self.high - self.low) / 255.0)).min(self.high)
    }

    fn level(&self, value: f32) -> u32 {
        let level = (value - self.low) * self.per_unit;
        // CubeCL rounds halves to the even side, as OpenCV does.
        select(level > 0.0, select(level < 255.0, level, 255.0f32), 0.0f32).round() as u32
    }
}

/// A product that is rounded before it is added to, as OpenCV's are. Results are rounded to whole
/// levels, so a fused one would now and then change a voxel. `zero` is unknown to the compiler.
#[cube]
fn product(a: f32, b: f32, zero: u32) -> f32 {
    f32::reinterpret(u32::reinterpret(a * b) ^ zero)
}

/// Turns each tile's histogram into its curve.
#[cube(launch_unchecked)]
fn fit(
    image: &[f32],
    curves: &mut [Atomic<u32>],
    words: &[u32],
    caps: u32,
    tiling: &Tiling,
    tasks: u32,
) {
    let grid = &tiling.grid;
    let rows = tiling.z.length * tiling.y.length;
    for task in cube::tasks(tasks) {
        let (line, slab) = (task / tiling.x.tiles, task / tiling.x.tiles / tiling.y.tiles);
        let (channel, first) = (slab / tiling.z.tiles, task * LEVELS);
        for level in cube::share(LEVELS) {
            curves[(first + level) as usize].store(0);
        }
        cube::sync();
        let levels = Levels::of(tiling, channel);
        let mut own_count = 0u32;
        for row in cube::share(rows) {
            let z = tiling.z.voxel(slab % tiling.z.tiles, row / tiling.y.length, grid.depth);
            let y = tiling.y.voxel(line % tiling.y.tiles, row % tiling.y.length, grid.height);
            let start = ((channel * grid.depth + z) * grid.height + y) * grid.width;
            for step in 0..tiling.x.length {
                let value = image
                    [(start + tiling.x.voxel(task % tiling.x.tiles, step, grid.width)) as usize];
                if is_present::<f32>(value) {
                    cube::increment(&curves[(first + levels.level(value)) as usize]);
                    own_count += 1;
                }
            }
        }
        cube::sync();

        let count = cube::sum::<u32>(own_count);
        let whole_cap = words[record_of(words, caps, channel / grid.channels)];
        let cap =
            ((whole_cap as u64 * count as u64 / (rows * tiling.x.length) as u64) as u32).max(1);
        let mut own = 0u32;
        for level in cube::share(LEVELS) {
            own += curves[(first + level) as usize].load().max(cap) - cap;
        }
        // What is clipped is shared out evenly, and its remainder at regular gaps.
        let clipped = cube::sum::<u32>(own);
        for level in cube::share(LEVELS) {
            let bin = &curves[(first + level) as usize];
            bin.store(bin.load().min(cap) + clipped / LEVELS);
        }
        cube::sync();
        for extra in cube::share(clipped % LEVELS) {
            cube::increment(&curves[(first + extra * (LEVELS / (clipped % LEVELS))) as usize]);
        }
        cube::sync();
        cube::cumulate(&*curves, first, LEVELS);
        cube::sync();
        let scale = 255.0 / count.max(1) as f32;
        for level in cube::share(LEVELS) {
            let bin = &curves[(first + level) as usize];
            bin.store(select(
                count == 0,
                NO_CURVE,
                (bin.load() as f32 * scale).min(255.0).round() as u32,
            ));
        }
    }
}

#[cube]
fn mixed(low: f32, high: f32, between: &TilePair, zero: u32) -> f32 {
    product(low, 1.0 - between.weight, zero) + product(high, between.weight, zero)
}

#[cube(launch_unchecked)]
fn blend(
    image: &[f32],
    curves: &[u32],
    output: &mut [f32],
    tiling: &Tiling,
    walk: Walk,
    zero: u32,
    #[comptime] is_flat: bool,
) {
    for index in walk.first_run()..walk.end_run() {
        let run = walk.run(index);
        let place = tiling.grid.locate(run.offset);
        let (z, y) = (tiling.z.around(place.z, zero), tiling.y.around(place.y, zero));
        let levels = Levels::of(tiling, place.channel);
        for column in range_stepped(run.first, run.end, walk.lanes()) {
            let (value, x) = (image[(run.offset + column) as usize], tiling.x.around(column, zero));
            let level = levels.level(value);
            let mut corners = Array::<f32>::new(8usize);
            #[unroll]
            for corner in 0..8usize {
                if comptime!(is_flat && corner >= 4) {
                    corners[corner] = corners[comptime!(corner % 4)];
                } else {
                    let slab = place.channel * tiling.z.tiles + select(corner < 4, z.low, z.high);
                    let line = slab * tiling.y.tiles + select(corner & 2 == 0, y.low, y.high);
                    let tile = line * tiling.x.tiles + select(corner & 1 == 0, x.low, x.high);
                    let mapped = curves[(tile * LEVELS + level) as usize];
                    corners[corner] = select(mapped == NO_CURVE, f32::NAN, mapped as f32);
                }
            }
            let mut rows = Sequence::<f32>::new();
            #[unroll]
            for row in 0..4usize {
                rows.push(mixed(
                    corners[comptime!(2 * row)],
                    corners[comptime!(2 * row + 1)],
                    &x,
                    zero,
                ));
            }
            let mut result = mixed(rows[0usize], rows[1usize], &y, zero);
            if comptime!(!is_flat) {
                result = mixed(result, mixed(rows[2usize], rows[3usize], &y, zero), &z, zero);
            }
            if !is_present::<f32>(result) {
                let mut fractions = Sequence::<f32>::new();
                fractions.push(z.weight);
                fractions.push(y.weight);
                fractions.push(x.weight);
                result = mean_of_present::<f32>(&corners, &fractions);
            }
            let result = levels.value(result.round());
            output[(run.offset + column) as usize] =
                select(is_present::<f32>(value), result, value);
        }
    }
}
