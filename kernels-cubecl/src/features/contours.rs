//! Suzuki and Abe's borders (1985). Components say where each starts, so all are followed at once.

use cubecl::prelude::*;

use super::{
    Paths,
    ranking::{best, rank_key},
};
use crate::{
    DeviceArray, Error, Rank, Result, Selection, clear,
    components::{Connectivity, Labelling},
    histopyramid::nonzero_indices,
    memory::{U8, U64},
    scan::exclusive_alone,
    walk::{VoxelGrid, items, spread},
};

const COLUMNS: usize = 8;

/// The borders of a 2D mask's 8-connected components and of their holes, as OpenCV's `findContours`
/// gives them. Each channel's `limit` largest by area are kept, the largest first. It waits for the
/// device.
///
/// After the four columns of any [`Paths`], a row has the component's id, 1 for a hole, the
/// polygon's area and its perimeter.
///
/// # Errors
///
/// If the mask has more than one slice, or the device has failed.
pub fn contours(mask: &DeviceArray, limit: usize) -> Result<Paths> {
    if mask.shape()[2] > 1 {
        return Err(Error::Mismatch("contours need a 2D image; a volume has an isosurface".into()));
    }
    let (client, grid) = (mask.client(), || VoxelGrid::arg(mask.shape(), Rank::Two));
    let objects = Labelling::new(Connectivity::Corners).launch_alone(mask)?;
    // Not from the mask, which another thread could change: each pixel must have just one of the two.
    let gaps = Labelling::new(Connectivity::Faces).selection(Selection::Zero);
    let gaps = gaps.launch_alone(objects.labels())?;
    let (firsts, flags) = (objects.labels().empty_like()?, mask.empty_of(U8)?);
    clear(&firsts);
    let (cubes, units) = spread(client, mask.len());
    for flags_them in [false, true] {
        let (objects, gaps, cubes) = (objects.labels().arg(), gaps.labels().arg(), cubes.clone());
        // SAFETY: each pixel has both labels and a flag, and each component a slot in its channel.
        unsafe {
            find_firsts::launch_unchecked(
                client,
                cubes,
                units,
                objects,
                gaps,
                firsts.arg(),
                flags.arg(),
                grid(),
                flags_them,
            )
        }
    }

    let starts = nonzero_indices(&flags)?;
    let (keys, counts) = (starts.empty_of(U64)?, starts.empty_like()?);
    let borders = || ContourTracerLaunch::new(objects.labels().arg(), starts.arg(), grid());
    let (cubes, units) = spread(client, starts.len());
    // SAFETY: each start has a key and a count, and a border stays on pixels that exist.
    unsafe {
        measure::launch_unchecked(client, cubes.clone(), units, borders(), keys.arg(), counts.arg())
    }
    let chosen = best(keys, limit)?;
    let offsets = chosen.empty_like()?;
    // SAFETY: the chosen are numbers of starts.
    unsafe {
        pick::launch_unchecked(
            client,
            cubes.clone(),
            units,
            counts.arg(),
            chosen.arg(),
            offsets.arg(),
        )
    }
    let paths =
        Paths::new(client, [chosen.len(), COLUMNS], [exclusive_alone(&offsets)?.read()?, 2])?;
    let (rows, points) = (paths.rows.arg(), paths.points.arg());
    // SAFETY: each chosen border has a row, and room for the points that were counted.
    unsafe {
        describe::launch_unchecked(
            client,
            cubes,
            units,
            borders(),
            chosen.arg(),
            offsets.arg(),
            rows,
            points,
        )
    }
    Ok(paths)
}

/// Finds the first pixel of each component and each hole, and in a second launch flags it.
#[cube(launch_unchecked)]
fn find_firsts(
    objects: &[u32],
    gaps: &[u32],
    firsts: &mut [Atomic<u32>],
    flags: &mut [u8],
    grid: VoxelGrid,
    #[comptime] flags_them: bool,
) {
    for at in items(grid.len) {
        let (place, object) = (grid.locate(at), objects[at as usize]);
        let is_outside = object == 0 && grid.is_near_edge(&place, 1u32);
        let is_like_left = place.x > 0 && objects[(at.max(1) - 1) as usize] == object;
        let is_like_above = place.y > 0 && objects[(at - grid.width.min(at)) as usize] == object;
        let mut is_first = false;
        if is_outside || !(is_like_left || is_like_above) {
            // A channel has no more components of both kinds than pixels.
            let slot = select(object == 0, grid.channel_len - gaps[at as usize], object - 1);
            let first = &firsts[(place.channel * grid.channel_len + slot) as usize];
            if flags_them {
                is_first = !is_outside && first.load() == !at;
            } else {
                first.fetch_max(select(is_outside, u32::MAX, !at));
            }
        }
        if flags_them {
            flags[at as usize] = u8::cast_from(is_first);
        }
    }
}

#[derive(CubeType, CubeLaunch)]
struct ContourTracer {
    objects: Box<[u32]>,
    /// The first pixel of each component or hole.
    starts: Box<[u32]>,
    grid: VoxelGrid,
}

#[derive(CubeType)]
struct Contour {
    first: u32,
    points: u32,
    twice_area: u32,
    perimeter: f64,
}

/// The step in `direction`, which counts eighths counter-clockwise from east.
#[cube]
fn step(direction: u32) -> (i32, i32) {
    (along_x(direction + 2), along_x(direction))
}

#[cube]
fn along_x(direction: u32) -> i32 {
    let from_east = (direction + 1) % 8;
    i32::cast_from(from_east < 3) - i32::cast_from(from_east > 3 && from_east < 7)
}

#[cube]
impl ContourTracer {
    /// A bit for each direction in which `at` has a neighbour.
    fn ring(&self, at: u32) -> u32 {
        let place = self.grid.locate(at);
        let mut ring = 0u32;
        #[unroll]
        for direction in 0..8u32 {
            let (dy, dx) = step(direction);
            let there =
                select(self.grid.has(&place, 0i32, dy, dx), self.grid.moved(at, 0i32, dy, dx), at);
            ring |= u32::cast_from(there != at && self.objects[there as usize] != 0) << direction;
        }
        ring
    }

    /// Follows border `number`. If it `writes`, its points go into `points` from row `offset` on.
    fn follow(
        &self,
        number: u32,
        points: &mut [f64],
        offset: u32,
        #[comptime] writes: bool,
    ) -> Contour {
        let start = self.starts[number as usize];
        let is_hole = self.objects[start as usize] == 0;
        let first = start - u32::cast_from(is_hole);
        // The last point is the first neighbour clockwise from the background.
        let (around_first, background) = (self.ring(first), select(is_hole, 0u32, 4u32));
        let turned = ((around_first * 0x101) >> background) & 0xff;
        let last_direction = (background + 31 - (turned | 1).leading_zeros()) % 8;

        let mut at = first;
        let mut back = last_direction;
        let mut count = 0u32;
        let mut diagonals = 0u32;
        let mut twice_area = 0i64;
        loop {
            let place = self.grid.locate(at);
            if writes {
                self.grid.write_position(&place, points, 2 * (offset + count) as usize);
            }
            count += 1;
            if around_first == 0 {
                break;
            }
            let direction =
                (back + 1 + ((self.ring(at) * 0x101) >> (back + 1)).trailing_zeros()) % 8;
            let (dy, dx) = step(direction);
            twice_area += place.x as i64 * dy as i64 - place.y as i64 * dx as i64;
            diagonals += direction % 2;
            at = self.grid.moved(at, 0i32, dy, dx);
            back = (direction + 4) % 8;
            if at == first && back == last_direction {
                break;
            }
        }
        let straights = select(around_first == 0, 0, count - diagonals);
        let perimeter = straights as f64 + diagonals as f64 * std::f64::consts::SQRT_2;
        Contour { first, points: count, twice_area: twice_area.max(-twice_area) as u32, perimeter }
    }
}

#[cube(launch_unchecked)]
fn measure(borders: &ContourTracer, keys: &mut [u64], counts: &mut [u32]) {
    let mut unused = Array::<f64>::new(1usize);
    for number in items(borders.starts.len() as u32) {
        let border = borders.follow(number, unused.as_mut_slice(), 0u32, false);
        keys[number as usize] =
            rank_key(border.first / borders.grid.channel_len, border.twice_area);
        counts[number as usize] = border.points;
    }
}

#[cube(launch_unchecked)]
fn pick(counts: &[u32], chosen: &[u32], picked: &mut [u32]) {
    for at in items(chosen.len() as u32) {
        picked[at as usize] = counts[chosen[at as usize] as usize];
    }
}

#[cube(launch_unchecked)]
fn describe(
    borders: &ContourTracer,
    chosen: &[u32],
    offsets: &[u32],
    rows: &mut [f64],
    points: &mut [f64],
) {
    for at in items(chosen.len() as u32) {
        let (number, offset, row) =
            (chosen[at as usize], offsets[at as usize], at as usize * COLUMNS);
        let border = borders.follow(number, points, offset, true);
        borders.grid.write_channel(&borders.grid.locate(border.first), rows, row);
        rows[row + 2] = offset as f64;
        rows[row + 3] = border.points as f64;
        rows[row + 4] = borders.objects[border.first as usize] as f64;
        rows[row + 5] = (borders.starts[number as usize] - border.first) as f64;
        rows[row + 6] = 0.5 * border.twice_area as f64;
        rows[row + 7] = border.perimeter;
    }
}
