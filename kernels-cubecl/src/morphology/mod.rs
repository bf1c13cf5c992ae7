//! What a mask encloses, and how far its voxels lie from its edge. A mask is the voxels of any
//! array that are not zero. Erosion and dilation are [filters](crate::filter::Algebra).

mod distance;
mod holes;

pub use distance::{DistanceTo, Distances, Metric};
pub use holes::fill_holes;
