//! Made-up data for the examples, in the files that real data comes in.
//!
//! Each function fills a folder, and gives the patterns of the images and of the labels.

mod ct_scans;
mod hdf5;
mod neurons;
mod scenes;

pub use ct_scans::ct_scans;
pub use neurons::neurons;
pub use scenes::scenes;

/// The position of each voxel of a ZYX `shape`, in C order.
fn positions([depth, height, width]: [usize; 3]) -> impl Iterator<Item = glam::Vec3> {
    itertools::iproduct!(0..depth, 0..height, 0..width)
        .map(|(z, y, x)| glam::vec3(x as f32, y as f32, z as f32))
}
