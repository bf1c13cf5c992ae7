//! Offsets and directions in 2D and 3D.

use itertools::iproduct;

/// Every ZYX offset of at most `radius` along each of `rank` axes.
pub fn offsets_within(radius: i32, rank: usize) -> impl Iterator<Item = [i32; 3]> {
    let depth = if rank == 3 { radius } else { 0 };
    iproduct!(-depth..=depth, -radius..=radius, -radius..=radius).map(Into::into)
}

/// A ZYX `direction` at unit length, within `rank` axes. If it has none there, it is along x.
pub fn unit(direction: [f64; 3], rank: usize) -> glam::DVec3 {
    let direction = glam::DVec3::from(direction);
    (if rank == 3 { direction } else { direction.with_x(0.0) }).normalize_or(glam::DVec3::Z)
}
