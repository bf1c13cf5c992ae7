use std::{array::from_fn, sync::Arc};

use voxfeed_io::{Placement, Volume};

use super::{Crop, Geometry, OnGrid, edge::Edge};
use crate::image::VoxelShape;

/// A grid on which several volumes are cropped together, such as a scan and its labels.
///
/// The crops agree on the shape of a voxel and on where they end, so geometry moves them alike.
#[derive(Clone, Copy, Debug)]
pub struct SharedGrid {
    /// The ZYX sides of the grid's voxels, as vectors in the world.
    pub voxel_sides: [[f64; 3]; 3],
    /// The ZYX origin and shape of the box beyond which nothing is read.
    pub region: ([i64; 3], [usize; 3]),
}

impl SharedGrid {
    /// The crop of `volume` that covers the grid's box of `shape` at `origin`. `alignment` places
    /// the grid's voxels among the volume's.
    ///
    /// A 2D volume gives one slice for all of the box's.
    pub fn crop(
        &self,
        volume: &Volume,
        alignment: Placement,
        mut origin: [i64; 3],
        mut shape: [usize; 3],
    ) -> Crop {
        let Self { voxel_sides, mut region } = *self;
        let (rank, mut axes) = (volume.info().axes.spatial_rank(), alignment.axes());
        if rank == 2 {
            (axes[0], origin[0], shape[0], region.0[0], region.1[0]) = ([0.0; 3], 0, 1, 0, 1);
        }
        let before: [i64; 3] = from_fn(|axis| origin[axis] - region.0[axis]);
        let after = from_fn(|axis| region.1[axis] as i64 - shape[axis] as i64 - before[axis]);
        let room = [before, after].map(|side| side.map(|voxels| voxels.max(0) as f64));
        let origin = alignment.position_of(origin.map(|index| index as f64));
        Crop {
            edge: Some(Arc::new(Edge::of_region(alignment, region))),
            on_grid: Some(Arc::new(OnGrid { voxel: VoxelShape::of_sides(voxel_sides), room })),
            ..Crop::new(volume, Geometry::Affine { origin, axes }, shape, rank)
        }
    }
}
