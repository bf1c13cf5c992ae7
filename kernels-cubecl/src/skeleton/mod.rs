//! Masks thinned to lines, and those lines as a graph. A mask is the voxels of any array that are
//! not zero, and all beyond its edge is background.

mod graph;
mod planar;
mod polylines;
mod thin;
mod topological;

pub use graph::prune_spurs;
pub use polylines::polylines;
pub use thin::{Thinning, thin};
