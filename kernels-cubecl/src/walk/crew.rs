//! A crew that shares one task and can wait for its members: a cube on a GPU, and a single unit on
//! the CPU. It lets a kernel iterate to the end without asking the host.
//!
//! All members must reach each call that combines their values, and each such call includes a [`sync`].

use cubecl::prelude::*;

use super::{GPU_PLANE_UNITS, list::kernel_range, team};

const GPU_MEMBERS: u32 = 512;
/// Enough to fill a large GPU.
const GPU_CREWS: u32 = 512;

/// How many crews work at once.
pub fn count(client: &Client) -> usize {
    client.properties().hardware.num_cpu_cores.unwrap_or(GPU_CREWS) as usize
}

/// The launch geometry of a kernel that walks so many [`tasks`].
pub fn muster(client: &Client, tasks: usize) -> (CubeCount, CubeDim) {
    let gpu = (tasks.clamp(1, GPU_CREWS as usize) as u32, GPU_MEMBERS);
    let (cubes, units) = client.properties().hardware.num_cpu_cores.map_or(gpu, |cores| (1, cores));
    (CubeCount::Static(cubes, 1, 1), CubeDim::new_1d(units))
}

#[cube]
pub fn members() -> comptime_type!(u32) {
    let lanes = team::lanes();
    comptime!(if lanes == 1 { 1 } else { GPU_MEMBERS })
}

#[cube]
pub fn member() -> u32 {
    UNIT_POS_X % members()
}

kernel_range! {
    /// This crew's share of `0..len`.
    pub tasks = crews_share
}

kernel_range! {
    /// This member's share of `0..len`.
    pub share = members_share
}

kernel_range! {
    /// The share of `0..len` that this member has in common with the other lanes of its [`team`].
    pub share_by_teams = teams_share
}

#[cube]
fn crews_share(len: u32) -> (u32, u32, u32) {
    let per_cube = CUBE_DIM_X / members();
    (CUBE_POS_X * per_cube + UNIT_POS_X / members(), len, CUBE_COUNT_X * per_cube)
}

#[cube]
fn members_share(len: u32) -> (u32, u32, u32) {
    let members = members();
    (member(), len, members.runtime())
}

#[cube]
fn teams_share(len: u32) -> (u32, u32, u32) {
    let (members, lanes) = (members(), team::lanes());
    (member() / lanes, len, comptime!(members / lanes).runtime())
}

/// After it, each member sees what the others have written.
#[cube]
pub fn sync() {
    let members = members();
    if comptime!(members > 1) {
        sync_cube();
    }
}

/// Lets each member see what each plane has found.
#[cube]
fn publish<T: Numeric>(found: T) -> Sequence<T> {
    let planes = comptime!((GPU_MEMBERS / GPU_PLANE_UNITS) as usize);
    let mut board = Shared::<[T]>::new_slice(planes);
    if team::lane() == 0 {
        board[(UNIT_POS_X / GPU_PLANE_UNITS) as usize] = found;
    }
    sync_cube();
    let mut all = Sequence::new();
    #[unroll]
    for plane in 0..planes {
        all.push(board[plane]);
    }
    all
}

#[cube]
pub fn sum<T: Numeric + PlaneNumeric>(value: T) -> T {
    let members = members();
    let mut whole = value;
    if comptime!(members > 1) {
        sync_cube();
        let planes = publish::<T>(plane_sum(value));
        whole = planes[0usize];
        #[unroll]
        for plane in 1..planes.len() {
            whole += planes[plane];
        }
    }
    whole
}

/// The sum over the members before this one.
#[cube]
pub fn sum_before<T: Numeric + PlaneNumeric>(value: T) -> T {
    let members = members();
    let mut before = T::from_int(0);
    if comptime!(members > 1) {
        sync_cube();
        before = plane_exclusive_sum(value);
        let planes = publish::<T>(plane_sum(value));
        #[unroll]
        for plane in 0..planes.len() {
            let is_earlier = (plane as u32) < UNIT_POS_X / GPU_PLANE_UNITS;
            before += select(is_earlier, planes[plane], T::from_int(0));
        }
    }
    before
}

#[cube]
pub fn least<T: Numeric + PlaneNumeric>(value: T) -> T {
    let members = members();
    let mut least = value;
    if comptime!(members > 1) {
        sync_cube();
        let planes = publish::<T>(plane_min(value));
        #[unroll]
        for plane in 0..planes.len() {
            least = select(planes[plane] < least, planes[plane], least);
        }
    }
    least
}

/// Replaces `len` counters from `first` on with their running sums.
#[cube]
pub fn cumulate(counters: &[Atomic<u32>], first: u32, len: u32) {
    let stretch = len.div_ceil(members());
    let start = first + (member() * stretch).min(len);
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

/// Adds 1 to a counter that belongs to this crew.
#[cube]
pub fn bump(counter: &Atomic<u32>) {
    let members = members();
    if comptime!(members == 1) {
        counter.store(counter.load() + 1);
    } else {
        counter.fetch_add(1);
    }
}
