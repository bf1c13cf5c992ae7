use std::{array::from_fn, sync::Arc};

use voxfeed_io::{Placement, Volume};
use voxfeed_kernels::sample::{Rescaling, Tent};

use super::{Crop, Geometry, OnGrid, edge::Edge};
use crate::image::VoxelShape;

/// A share of a voxel that is far more than the rounding of positions, and far less than matters.
const TIE_BREAK: f64 = 1e-5;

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

/// A volume that gives some or all channels of a crop on a [`SharedGrid`].
#[derive(Clone, Debug)]
pub struct Band<'a> {
    /// The volume.
    pub volume: &'a Volume,
    /// Where the grid's voxels lie among the volume's.
    pub alignment: Placement,
    /// Whether the volume is filtered where the grid is coarser, so that it does not alias.
    pub is_filtered: bool,
    /// Whether of two equally near voxels the later on the grid is taken, and not the later in the
    /// volume. Labels then do not depend on the orientation that they are stored in.
    pub breaks_ties_on_grid: bool,
    /// Whether the volume counts as of a wide type, because another in its dataset has one.
    pub is_wide: bool,
    /// How each channel's values are normalised, if they are. Padding is then 0.
    pub rescalings: Option<Arc<[Rescaling]>>,
}

impl<'a> Band<'a> {
    /// A band that is read as it is.
    pub fn new(volume: &'a Volume, alignment: Placement) -> Self {
        let (is_filtered, breaks_ties_on_grid, is_wide, rescalings) = Default::default();
        Self { volume, alignment, is_filtered, breaks_ties_on_grid, is_wide, rescalings }
    }

    /// Where in the volume the grid's voxel `index` is read.
    pub fn position_of(&self, index: [i64; 3]) -> [f64; 3] {
        let nudge = if self.breaks_ties_on_grid { TIE_BREAK } else { 0.0 };
        let mut at = index.map(|index| index as f64 + nudge);
        if self.volume.info().axes.spatial_rank() == 2 {
            at[0] = 0.0;
        }
        self.alignment.position_of(at)
    }
}

impl SharedGrid {
    /// The crop that covers the grid's box of `shape` at `origin`, with the channels of all `bands`.
    ///
    /// A 2D volume gives one slice for all of the box's.
    ///
    /// # Panics
    ///
    /// If there is no band, or a band has rescalings but not one for each channel.
    pub fn crop<'a>(
        &self,
        bands: impl IntoIterator<Item = Band<'a>>,
        origin: [i64; 3],
        shape: [usize; 3],
    ) -> Crop {
        let mut crops = bands.into_iter().map(|band| self.crop_of(band, origin, shape));
        let first = crops.next().expect("an array has a band");
        Crop { further_bands: crops.collect(), ..first }
    }

    fn crop_of(&self, band: Band<'_>, mut origin: [i64; 3], mut shape: [usize; 3]) -> Crop {
        let start = band.position_of(origin);
        let Band { volume, alignment, is_filtered, is_wide, rescalings, .. } = band;
        assert!(rescalings.as_ref().is_none_or(|it| it.len() == volume.info().shape[0]));
        let Self { voxel_sides, mut region } = *self;
        let (rank, mut axes) = (volume.info().axes.spatial_rank(), alignment.axes());
        if rank == 2 {
            (axes[0], origin[0], shape[0], region.0[0], region.1[0]) = ([0.0; 3], 0, 1, 0, 1);
        }
        let before: [i64; 3] = from_fn(|axis| origin[axis] - region.0[axis]);
        let after = from_fn(|axis| region.1[axis] as i64 - shape[axis] as i64 - before[axis]);
        let room = [before, after].map(|side| side.map(|voxels| voxels.max(0) as f64));
        // Unlike the longest step along `dim`, this does not change when the grid is turned.
        let step = |dim: usize| axes.iter().map(|axis| axis[dim].powi(2)).sum::<f64>().sqrt();
        Crop {
            edge: Some(Arc::new(Edge::of_region(alignment, region))),
            on_grid: Some(Arc::new(OnGrid { voxel: VoxelShape::of_sides(voxel_sides), room })),
            tent: Tent::for_steps(from_fn(step)).filter(|_| is_filtered),
            rescalings,
            counts_as_wide: is_wide,
            ..Crop::new(volume, Geometry::Affine { origin: start, axes }, shape, rank)
        }
    }
}
