use cubecl::prelude::*;

use super::graph::{advance, exits, links_of};
use crate::{
    DeviceArray, Rank, Result,
    features::Paths,
    histopyramid::nonzero_indices,
    math::bits::pop_lowest,
    scan::exclusive_alone,
    walk::{VoxelGrid, items, spread},
};

/// The columns of a line's row.
const COLUMNS: usize = 4;

/// Cuts a skeleton into lines between its ends and junctions. It waits for their number and length.
///
/// A line's row is its sample, channel, first point and number of points. Lines follow in the C order
/// of their first voxels. One starts at its earlier end, and a loop repeats its first voxel.
///
/// # Errors
///
/// If the lines have too many points for an array, or the device has failed.
pub fn polylines(skeleton: &DeviceArray, rank: Rank) -> Result<Paths> {
    let (client, links) = (skeleton.client(), links_of(skeleton, rank)?);
    let voxels = nonzero_indices(&links)?;
    let (lines, points) = (voxels.empty_like()?, voxels.empty_like()?);
    let trace = |paths: &Paths, writes| {
        let ((cubes, units), grid) =
            (spread(client, voxels.len()), VoxelGrid::arg(skeleton.shape(), rank));
        let output = PolylineListsLaunch::new(
            lines.arg(),
            points.arg(),
            paths.rows.arg(),
            paths.points.arg(),
        );
        // SAFETY: links lead only to voxels that exist, and it writes only what it has counted before.
        unsafe {
            trace::launch_unchecked(
                client,
                cubes,
                units,
                links.arg(),
                voxels.arg(),
                output,
                grid,
                writes,
            )
        }
    };
    trace(&Paths::new(client, [0, COLUMNS], [0, rank.get()])?, false);
    let (line_count, point_count) = (exclusive_alone(&lines)?, exclusive_alone(&points)?);
    let paths =
        Paths::new(client, [line_count.read()?, COLUMNS], [point_count.read()?, rank.get()])?;
    trace(&paths, true);
    Ok(paths)
}

#[derive(CubeType, CubeLaunch)]
struct PolylineLists {
    /// For each voxel, the lines that start there, and later those before them.
    line_counts: Box<[u32]>,
    point_counts: Box<[u32]>,
    rows: Box<[f64]>,
    points: Box<[f64]>,
}

#[cube(launch_unchecked)]
fn trace(
    links: &[u32],
    voxels: &[u32],
    output: &mut PolylineLists,
    grid: VoxelGrid,
    #[comptime] writes: bool,
) {
    for number in items(voxels.len() as u32) {
        let start = voxels[number as usize];
        let mut line = if writes { output.line_counts[number as usize] } else { 0u32.runtime() };
        let mut point = if writes { output.point_counts[number as usize] } else { 0u32.runtime() };
        // A lone voxel is a line by its own bit.
        let mut pending =
            select(exits(links, start) == 0, links[start as usize], exits(links, start));
        while pending != 0 {
            let first_exit = pop_lowest(&mut pending);
            let count = points_from(links, &grid, start, first_exit);
            if writes {
                let mut at = start;
                let mut exit = first_exit;
                for step in 0..count {
                    let column = (point + step) as usize * grid.rank;
                    grid.write_position(&grid.locate(at), &mut output.points, column);
                    if step + 1 < count {
                        advance(links, &grid, &mut at, &mut exit);
                    }
                }
                if count > 0 {
                    let row = line as usize * COLUMNS;
                    grid.write_channel(&grid.locate(start), &mut output.rows, row);
                    output.rows[row + 2] = point as f64;
                    output.rows[row + 3] = count as f64;
                }
            }
            line += count.min(1);
            point += count;
        }
        if comptime!(!writes) {
            output.line_counts[number as usize] = line;
            output.point_counts[number as usize] = point;
        }
    }
}

/// The points of the line that leaves `start` by `first_exit`, or 0 if it is traced from elsewhere.
#[cube]
fn points_from(links: &[u32], grid: &VoxelGrid, start: u32, first_exit: u32) -> u32 {
    let own = exits(links, start);
    let mut count = u32::cast_from(own == 0);
    // Only a loop's first voxel starts a line in its middle, and both its neighbours are later.
    let is_midway = own.count_ones() == 2;
    if own != 0 && (!is_midway || (first_exit > 13 && first_exit == own.trailing_zeros())) {
        let mut at = start;
        let mut exit = first_exit;
        count = 2;
        while advance(links, grid, &mut at, &mut exit) == 2 && (!is_midway || at > start) {
            count += 1;
        }
        let is_forwards = at > start || (at == start && first_exit < 26 - exit);
        count = select(select(is_midway, at == start, is_forwards), count, 0);
    }
    count
}
