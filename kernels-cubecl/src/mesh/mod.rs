//! Marching cubes on two [HistoPyramids](crate::histopyramid): one of vertices, one of triangles.
//!
//! A voxel is inside if it is above the iso value. Positions are in voxels and normals point
//! outwards, both as ZYX. With x, y and z as right-handed axes, triangles run counter-clockwise
//! when seen from outside. The surface is open only where it meets the volume's faces.

#![allow(missing_docs, reason = "CubeCL's macros add undocumented public items")]

mod cases;
mod cells;
mod isosurface;
mod vertex;

pub use isosurface::Isosurface;
