//! Pictures of ids and of paths.

use cubecl::prelude::*;

use crate::{
    DeviceArray, Error, Rank, Result, clear,
    memory::{F32, F64, U32},
    walk::{VoxelGrid, items, spread},
};

/// RGB from 0 to 1 for each channel of `ids`. The id 0 is black, and neighbouring ids differ widely
/// in hue.
///
/// # Errors
///
/// If the colours, which are three `f32` for each voxel, are too many for an array or for the
/// device.
pub fn colorize(ids: &DeviceArray) -> Result<DeviceArray> {
    let (client, mut shape) = (ids.client(), ids.shape());
    shape[1] = shape[1].saturating_mul(3);
    let (colours, (cubes, units)) =
        (DeviceArray::empty(client, F32, shape)?, spread(client, ids.len()));
    // SAFETY: each id has three colours.
    unsafe {
        tint::launch_unchecked(
            client,
            cubes,
            units,
            ids.arg(),
            colours.arg(),
            VoxelGrid::arg(ids.shape(), Rank::Three),
            ids.element(),
        )
    }
    Ok(colours)
}

/// A `u32` array of `shape`, with 1 on the points of each channel's first path, 2 on those of its
/// second, and so on. Where paths meet, the later wins. Points outside the array are left out.
///
/// # Errors
///
/// Unless `rows` and `points` have the types and columns of [`Paths`](super::Paths).
pub fn draw_paths(
    rows: &DeviceArray,
    points: &DeviceArray,
    shape: [usize; 5],
) -> Result<DeviceArray> {
    let (client, columns, rank) = (rows.client(), rows.shape()[4], points.shape()[4]);
    if [rows.element(), points.element()] != [F64; 2] || columns < 4 || !(2..=3).contains(&rank) {
        return Err(Error::Mismatch(format!("{rows:?} and {points:?} are not paths")));
    }
    points.expect_on("drawing paths", client)?;
    let picture = DeviceArray::empty(client, U32, shape)?;
    clear(&picture);
    let ((cubes, units), grid) =
        (spread(client, rows.len() / columns), VoxelGrid::arg(picture.shape(), Rank::new(rank)?));
    // SAFETY: each point and each voxel is checked against its array.
    unsafe {
        draw::launch_unchecked(
            client,
            cubes,
            units,
            rows.arg(),
            points.arg(),
            picture.arg(),
            grid,
            columns,
        )
    }
    Ok(picture)
}

#[cube(launch_unchecked)]
fn tint<T: Numeric>(
    ids: &[T],
    colours: &mut [f32],
    grid: VoxelGrid,
    #[define(T)] _element: ElemType,
) {
    for at in items(grid.len) {
        let (id, first) = (ids[at as usize], at + 2 * (at / grid.channel_len) * grid.channel_len);
        // Steps of the golden ratio leave the widest gaps.
        let bits = u64::reinterpret(i64::cast_from(id));
        let hue = (bits as u32 + (bits >> 32) as u32 * 0x85EB_CA6Bu32) * 0x9E37_79B9u32;
        #[unroll]
        for channel in 0..3u32 {
            let turn = i32::reinterpret(hue - comptime!(channel * (u32::MAX / 3)));
            let level =
                (2.0 - (turn as f32).abs() * comptime!(6.0 / 2f32.powi(32))).clamp(0.0, 1.0) * 0.75
                    + 0.25;
            colours[(first + channel * grid.channel_len) as usize] =
                select(id == T::from_int(0), 0.0f32, level);
        }
    }
}

/// An entry of a list as an index, or `u32::MAX` if it is none. A plain cast of such is undefined.
#[cube]
fn index_of(entry: f64) -> u32 {
    let none = comptime!(f64::from(u32::MAX));
    select(entry >= 0.0 && entry < none, entry, none) as u32
}

#[cube]
fn channel_of(rows: &[f64], row: usize, grid: &VoxelGrid) -> u32 {
    index_of(rows[row]) * grid.channels + index_of(rows[row + 1])
}

#[cube(launch_unchecked)]
fn draw(
    rows: &[f64],
    points: &[f64],
    picture: &mut [Atomic<u32>],
    grid: VoxelGrid,
    #[comptime] columns: usize,
) {
    for path in items((rows.len() / columns) as u32) {
        let row = path as usize * columns;
        let channel = channel_of(rows, row, &grid);
        // The channel's first path, a bit of its distance at a time.
        let mut id = 1u32;
        for bit in 0..31u32 {
            let further = id + (0x4000_0000u32 >> bit);
            if further <= path + 1 {
                let is_alike =
                    channel_of(rows, (path + 1 - further) as usize * columns, &grid) == channel;
                id = select(is_alike, further, id);
            }
        }
        let last = (index_of(rows[row + 2] + rows[row + 3]) as usize).min(points.len() / grid.rank);
        for point in (index_of(rows[row + 2]) as usize).min(last)..last {
            let end = (point + 1) * grid.rank;
            let z =
                if comptime!(grid.rank == 3) { index_of(points[end - 3]) } else { 0u32.runtime() };
            let (y, x) = (index_of(points[end - 2]), index_of(points[end - 1]));
            let at = ((channel * grid.depth + z) * grid.height + y) * grid.width + x;
            if z < grid.depth && y < grid.height && x < grid.width && at < grid.len {
                picture[at as usize].fetch_max(id);
            }
        }
    }
}
