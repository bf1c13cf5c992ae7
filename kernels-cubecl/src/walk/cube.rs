//! Work that the units of a cube (a thread block) share. They can wait for each other, so a kernel
//! can iterate to the end without asking the host. Barriers are slow on the CPU, so there each unit
//! acts as a cube of one.
//!
//! All of a cube's units must reach each call that combines their values, and each such call
//! includes a [`sync`].

use cubecl::prelude::*;

use super::{list::kernel_range, plane};

const GPU_UNITS: u32 = 512;
/// Enough to fill a large GPU.
const GPU_CUBES: u32 = 512;

/// How many cubes work at once.
pub fn count(client: &Client) -> usize {
    client.properties().hardware.num_cpu_cores.unwrap_or(GPU_CUBES) as usize
}

/// The cube count and cube size for a kernel that walks so many [`tasks`].
pub fn geometry(client: &Client, tasks: usize) -> (CubeCount, CubeDim) {
    let gpu = (tasks.clamp(1, GPU_CUBES as usize) as u32, GPU_UNITS);
    let (cubes, units) = client.properties().hardware.num_cpu_cores.map_or(gpu, |cores| (1, cores));
    (CubeCount::Static(cubes, 1, 1), CubeDim::new_1d(units))
}

/// The units of a cube.
#[cube]
pub fn size() -> comptime_type!(u32) {
    let plane_size = plane::size();
    comptime!(if plane_size == 1 { 1 } else { GPU_UNITS })
}

/// This unit's position in its cube.
#[cube]
pub fn unit() -> u32 {
    UNIT_POS_X % size()
}

kernel_range! {
    /// This cube's share of `0..len`.
    pub tasks = cubes_share
}

kernel_range! {
    /// This unit's share of `0..len`.
    pub share = units_share
}

kernel_range! {
    /// The share of `0..len` that falls to this unit's plane.
    pub share_by_planes = planes_share
}

#[cube]
fn cubes_share(len: u32) -> (u32, u32, u32) {
    let per_cube = CUBE_DIM_X / size();
    (CUBE_POS_X * per_cube + UNIT_POS_X / size(), len, CUBE_COUNT_X * per_cube)
}

#[cube]
fn units_share(len: u32) -> (u32, u32, u32) {
    let size = size();
    (unit(), len, size.runtime())
}

#[cube]
fn planes_share(len: u32) -> (u32, u32, u32) {
    let (size, plane_size) = (size(), plane::size());
    (unit() / plane_size, len, comptime!(size / plane_size).runtime())
}

/// Waits for the cube's other units, and makes their writes visible.
#[cube]
pub fn sync() {
    let size = size();
    if comptime!(size > 1) {
        sync_cube();
    }
}

/// What each plane of the cube has `found`.
#[cube]
fn from_each_plane<T: Numeric>(found: T) -> Sequence<T> {
    let plane_size = plane::size();
    let planes = comptime!((GPU_UNITS / plane_size) as usize);
    let mut of_planes = Shared::<[T]>::new_slice(planes);
    if plane::unit() == 0 {
        of_planes[(UNIT_POS_X / plane_size) as usize] = found;
    }
    sync_cube();
    let mut all = Sequence::new();
    #[unroll]
    for number in 0..planes {
        all.push(of_planes[number]);
    }
    all
}

#[cube]
pub fn sum<T: Numeric + PlaneNumeric>(value: T) -> T {
    let size = size();
    let mut whole = value;
    if comptime!(size > 1) {
        sync_cube();
        let planes = from_each_plane::<T>(plane_sum(value));
        whole = planes[0usize];
        #[unroll]
        for number in 1..planes.len() {
            whole += planes[number];
        }
    }
    whole
}

/// The sum of `value` over the cube's units before this one.
#[cube]
pub fn sum_before<T: Numeric + PlaneNumeric>(value: T) -> T {
    let size = size();
    let mut before = T::from_int(0);
    if comptime!(size > 1) {
        sync_cube();
        before = plane_exclusive_sum(value);
        let planes = from_each_plane::<T>(plane_sum(value));
        #[unroll]
        for number in 0..planes.len() {
            let is_earlier = (number as u32) < UNIT_POS_X / plane::size();
            before += select(is_earlier, planes[number], T::from_int(0));
        }
    }
    before
}

#[cube]
pub fn least<T: Numeric + PlaneNumeric>(value: T) -> T {
    let size = size();
    let mut least = value;
    if comptime!(size > 1) {
        sync_cube();
        let planes = from_each_plane::<T>(plane_min(value));
        #[unroll]
        for number in 0..planes.len() {
            least = select(planes[number] < least, planes[number], least);
        }
    }
    least
}

/// Replaces `len` counters from `first` on with their running sums.
#[cube]
pub fn cumulate(counters: &[Atomic<u32>], first: u32, len: u32) {
    let stretch = len.div_ceil(size());
    let start = first + (unit() * stretch).min(len);
    let end = (start + stretch).min(first + len);
    let mut own = 0u32;
    for at in start..end {
        own += counters[at as usize].load();
    }
    let mut sum = sum_before::<u32>(own);
    for at in start..end {
        sum += counters[at as usize].load();
        counters[at as usize].store(sum);
    }
}

#[cube]
pub fn any(condition: bool) -> bool {
    sum::<u32>(u32::cast_from(condition)) > 0
}

/// Adds 1 to a counter that belongs to this cube.
#[cube]
pub fn increment(counter: &Atomic<u32>) {
    let size = size();
    if comptime!(size == 1) {
        counter.store(counter.load() + 1);
    } else {
        counter.fetch_add(1);
    }
}
