//! Requests for voxels: boxes in any frame, surfaces and points.

mod edge;
mod positions;
mod shared_grid;
mod surface;
mod values;

use std::{array::from_fn, iter, sync::Arc};

pub(crate) use edge::{HOLE, encloses};
pub use shared_grid::{Band, SharedGrid};
pub use surface::Layers;
pub use values::Values;
use voxfeed_io::{Block, Placement, Surface, Volume};
use voxfeed_kernels::{
    sample::{Rescaling, Tent},
    warp::AffineMap,
};

use self::{edge::Edge, surface::SurfaceWindow};
use crate::{
    Interpolation,
    image::{Axis, VoxelShape},
};

/// A request for a grid of samples from every channel of a volume. Making one reads nothing.
///
/// Coordinates are ZYX, or YX for a 2D volume, and voxel `i` has its centre at `i`. Outside the
/// volume every voxel is its fill value, or is missing if the volume has a nodata or a mask. A
/// label has its [fill id](Volume::with_fill_id) there.
#[derive(Clone, Debug)]
pub struct Crop {
    pub(crate) volume: Volume,
    pub(crate) shape: [usize; 3],
    pub(crate) rank: usize,
    pub(crate) interpolation: Interpolation,
    geometry: Geometry,
    space: Space,
    /// The region that the crop keeps to, if that is not simply the array.
    edge: Option<Arc<Edge>>,
    on_grid: Option<Arc<OnGrid>>,
    /// Whether padding is 0 unless the user has set a fill id, as suits a mask.
    pads_with_zero: bool,
    /// The filter that keeps an image from aliasing. Geometry that is folded in leaves it as it is.
    tent: Option<Tent>,
    /// How each channel's values are normalised.
    rescalings: Option<Arc<[Rescaling]>>,
    /// Whether it is read as a wide type would be, as the crops that it may share a batch with are.
    counts_as_wide: bool,
    /// Crops of other volumes, whose channels follow those of `volume`.
    further_bands: Vec<Crop>,
}

/// What the crops that are lined up on one grid share.
#[derive(Debug)]
struct OnGrid {
    voxel: VoxelShape,
    /// How far the crops are from the region's faces, as [`Crop::room`] gives it.
    room: [[f64; 3]; 2],
}

/// What a crop's positions and steps are measured in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Space {
    /// The volume's own voxels.
    Voxels,
    /// The voxels of level 0 of the volume's pyramid.
    Level0,
    /// The physical units of the volume's metadata.
    Physical,
}

#[derive(Clone, Debug)]
enum Geometry {
    Affine { origin: [f64; 3], axes: [[f64; 3]; 3] },
    Surface(SurfaceWindow),
    Points(Arc<[[f64; 3]]>),
}

const IDENTITY: [[f64; 3]; 3] = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];

impl Crop {
    fn new(volume: &Volume, geometry: Geometry, shape: [usize; 3], rank: usize) -> Self {
        Self {
            volume: volume.clone(),
            shape,
            rank,
            interpolation: Interpolation::Linear,
            geometry,
            space: Space::Voxels,
            edge: None,
            on_grid: None,
            pads_with_zero: false,
            tent: None,
            rescalings: None,
            counts_as_wide: false,
            further_bands: Vec::new(),
        }
    }

    /// The box of `shape` voxels that starts at `origin`.
    pub fn aligned<const D: usize>(volume: &Volume, origin: [i64; D], shape: [usize; D]) -> Self {
        let identity = from_fn(|axis| from_fn(|dim| f64::from(axis == dim)));
        Self::oriented(volume, origin.map(|index| index as f64), identity, shape)
    }

    /// The voxels of `block` in all channels, whether the volume is 2D or 3D.
    pub fn of_block(volume: &Volume, block: Block) -> Self {
        let ([_, z, y, x], [_, depth, height, width]) = (block.origin, block.shape);
        match volume.info().axes.spatial_rank() {
            2 => Self::aligned(volume, [y, x], [height, width]),
            _ => Self::aligned(volume, [z, y, x], [depth, height, width]),
        }
    }

    /// A box in any affine frame: voxel `[k, j, i]` is the volume at
    /// `origin + k·axes[0] + j·axes[1] + i·axes[2]`.
    pub fn oriented<const D: usize>(
        volume: &Volume,
        origin: [f64; D],
        axes: [[f64; D]; D],
        shape: [usize; D],
    ) -> Self {
        let axes = with_z(axes.map(|axis| with_z(axis, 0.0)), [0.0; 3]);
        Self::new(
            volume,
            Geometry::Affine { origin: with_z(origin, 0.0), axes },
            with_z(shape, 1),
            D,
        )
    }

    /// A plane through a 3D volume, as a crop one voxel deep: pixel `[j, i]` is the volume at
    /// `origin + j·axes[0] + i·axes[1]`.
    pub fn plane(
        volume: &Volume,
        origin: [f64; 3],
        axes: [[f64; 3]; 2],
        shape: [usize; 2],
    ) -> Self {
        Self::oriented(volume, origin, with_z(axes, [0.0; 3]), with_z(shape, 1))
    }

    /// The slices across `axis` from the ZYX `origin` on, as `[slices, rows, columns]`.
    ///
    /// The other two axes keep their order, so slabs on different axes can share a batch.
    pub fn slab(volume: &Volume, axis: Axis, origin: [i64; 3], shape: [usize; 3]) -> Self {
        let mut axes = IDENTITY;
        axes[..=axis as usize].rotate_right(1);
        Self::oriented(volume, origin.map(|index| index as f64), axes, shape)
    }

    /// The `shape` pixels from `origin` on of a flattened surface, as `[layers, rows, columns]`.
    ///
    /// A pixel's point is bilinear between the grid's. So is its normal, which is then made a unit
    /// vector again. At a grid point the normal is ∂P/∂u × ∂P/∂v in XYZ, with u along columns, from
    /// central differences that are one-sided beside a hole.
    ///
    /// A pixel is a hole outside the grid, where it needs a point that is one, and where its layers
    /// need a normal that does not exist. A sampler gives the fill value there, and to a pipeline
    /// it is missing. The surface is in [`Space::Level0`].
    pub fn surface(
        volume: &Volume,
        surface: &Surface,
        origin: [i64; 2],
        shape: [usize; 2],
        layers: Layers,
    ) -> Self {
        let window = SurfaceWindow { surface: surface.clone(), origin, layers };
        Self::new(volume, Geometry::Surface(window), with_z(shape, layers.count), 3)
            .space(Space::Level0)
    }

    /// The volume's values at each of the ZYX or YX `points`, as a crop of one row.
    pub fn points<const D: usize>(
        volume: &Volume,
        points: impl IntoIterator<Item = [f64; D]>,
    ) -> Self {
        let points: Arc<[_]> = points.into_iter().map(|point| with_z(point, 0.0)).collect();
        let shape = [1, 1, points.len()];
        Self::new(volume, Geometry::Points(points), shape, D)
    }

    /// Sets how an image is read between voxel centres. The default is linear; labels are always
    /// nearest.
    #[must_use]
    pub fn interpolation(mut self, interpolation: Interpolation) -> Self {
        self.interpolation = interpolation;
        self
    }

    /// Sets what the crop's positions and steps are measured in. Except for a surface, the default
    /// is [`Space::Voxels`].
    #[must_use]
    pub fn space(mut self, space: Space) -> Self {
        self.space = space;
        self
    }

    /// Reads nothing beyond the box of `shape` at `origin`, in the volume's own voxels, whatever
    /// the pipeline does. That holds out the rest of the volume, as a case's region does.
    #[must_use]
    pub fn within<const D: usize>(mut self, origin: [i64; D], shape: [usize; D]) -> Self {
        let region = (with_z(origin, 0), with_z(shape, 1));
        self.edge = Some(Arc::new(Edge::of_region(Placement::IDENTITY, region)));
        self
    }

    /// The volume that the crop reads.
    pub fn volume(&self) -> &Volume {
        &self.volume
    }

    /// The shape of the sampled crop: `[C, Z, Y, X]`, or `[C, Y, X]`.
    pub fn shape(&self) -> Vec<usize> {
        [&[self.channels()], &self.shape[3 - self.rank..]].concat()
    }

    /// The crops that each give the channels of one volume, of which this is the first.
    pub(crate) fn bands(&self) -> impl Iterator<Item = &Self> {
        iter::once(self).chain(&self.further_bands)
    }

    pub(crate) fn channels(&self) -> usize {
        self.bands().map(|band| band.volume.info().shape[0]).sum()
    }

    /// Makes padding 0 unless the user has set a fill id, as suits a mask.
    pub(crate) fn pad_with_zero(&mut self) {
        self.pads_with_zero = true;
        self.further_bands.iter_mut().for_each(Self::pad_with_zero);
    }
}

fn frame(origin: [f64; 3], axes: [[f64; 3]; 3]) -> AffineMap {
    AffineMap::shift(origin) * AffineMap::linear(from_fn(|dim| axes.map(|axis| axis[dim])))
}

fn with_z<T: Copy, const D: usize>(values: [T; D], z: T) -> [T; 3] {
    const { assert!(D == 2 || D == 3, "a crop is 2D or 3D") };
    let mut zyx = [z; 3];
    zyx[3 - D..].copy_from_slice(&values);
    zyx
}
