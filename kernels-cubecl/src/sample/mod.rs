//! Sampling boxes and affine frames from bricks that lie scattered in a [`BrickPool`].
//!
//! The output is cut into [`Tile`]s. Each has a [`Lattice`], which says where its voxels lie in
//! the volume, and a page table for the bricks around that lattice. The kernel knows nothing of
//! volumes: outside one, the table names a page of fill values.
//!
//! Curved surfaces and point lists are [`Rays`] instead, with a position for each pixel. A
//! [`RouteTile`] finds its positions on the device, by following a [route](crate::warp::Route).
//! Any tile may have a [`Validity`], which keeps it to a box, marks missing voxels, and says how
//! voxels are converted and blended.

mod brick;
mod lattice;
mod lattice_kernel;
mod lattice_launch;
mod lookup;
mod pool;
mod ray_kernel;
mod ray_launch;
mod rays;
mod route_kernel;
mod route_launch;
mod segments;
mod tent;
mod tent_rows;
mod tiles;
mod validity;

pub use brick::{BrickRange, BrickShape, PAGE_BYTES};
pub use lattice::{Interpolation, Lattice};
pub use lattice_launch::{Tile, TileSet, sample};
pub use pool::{BrickPool, HostPages};
pub use ray_launch::{RaySet, sample_rays};
pub use rays::{Ray, RayTile, Rays};
pub use route_launch::{RouteSet, RouteTile, sample_routes};
pub(crate) use segments::Segments;
pub use validity::{Checks, Rescaling, Slab, Tent, Validity};
