//! Which way an array's axes run in its world.

use voxfeed_io::{ArrayInfo, World};

/// Where x, y and z mostly point: `RAS` or `LPS` in a patient, as nibabel's `aff2axcodes` says it,
/// and otherwise such as `+x-y`. `None` if the file does not say.
pub fn of(info: &ArrayInfo) -> Option<String> {
    let place = info.in_space.filter(|_| info.world != World::Unoriented)?;
    let names = match info.world {
        World::Patient => [["S", "I"], ["A", "P"], ["R", "L"]],
        _ => [["+z", "-z"], ["+y", "-y"], ["+x", "-x"]],
    };
    // Each axis of the world is given away once, so that an oblique scan does not get it twice.
    let mut free = vec![0, 1, 2];
    let name = |way: [f64; 3]| {
        free.sort_by(|&a, &b| way[a].abs().total_cmp(&way[b].abs()));
        let along = free.pop()?;
        Some(names[along][usize::from(way[along] < 0.0)])
    };
    place.axes().into_iter().rev().take(info.axes.spatial_rank()).map(name).collect()
}
