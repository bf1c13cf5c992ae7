mod edge;

use std::{array::from_fn, sync::Arc};

use voxfeed_io::{Block, Placement, Surface, Volume};
use voxfeed_kernels::{
    sample::{Lattice, Ray, Rays},
    warp::AffineMap,
};

use self::edge::Edge;
pub(crate) use self::edge::{HOLE, encloses};
use crate::{
    Error, Interpolation, Layers, Result, meaning::SampleMeaning, pipeline::Axis, sampler::Values,
    surface::Window, voxel_shape::VoxelShape,
};

/// A request for a grid of samples from every channel of a volume. Making one reads nothing.
///
/// Coordinates are ZYX, or YX for a 2D volume, and voxel `i` has its centre at `i`. Outside the
/// volume every voxel is its fill value, or is missing if the volume has a nodata or a mask. A label has its
/// [fill id](Volume::with_fill_id) there.
#[derive(Clone, Debug)]
pub struct Crop {
    pub(crate) volume: Volume,
    pub(crate) shape: [usize; 3],
    pub(crate) rank: usize,
    pub(crate) interpolation: Interpolation,
    geometry: Geometry,
    space: Space,
    /// What it keeps to, if that is not simply the array.
    edge: Option<Arc<Edge>>,
    on_grid: Option<Arc<OnGrid>>,
    /// Whether padding is 0 unless the user has set a fill id, as suits a mask.
    pub(crate) pads_with_zero: bool,
}

/// What the crops that are lined up on one grid share.
#[derive(Debug)]
struct OnGrid {
    voxel: VoxelShape,
    /// As [`Crop::room`] gives it.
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
    AffineMap { origin: [f64; 3], axes: [[f64; 3]; 3] },
    Surface(Window),
    Points(Arc<[[f64; 3]]>),
}

/// An origin, and the step along each axis.
type Frame = ([f64; 3], [[f64; 3]; 3]);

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
            Geometry::AffineMap { origin: with_z(origin, 0.0), axes },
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
    /// need a normal that does not exist. A sampler gives the fill value there, and to a pipeline it
    /// is missing. The surface is in [`Space::Level0`].
    pub fn surface(
        volume: &Volume,
        surface: &Surface,
        origin: [i64; 2],
        shape: [usize; 2],
        layers: Layers,
    ) -> Self {
        let window = Window { surface: surface.clone(), origin, layers };
        Self::new(volume, Geometry::Surface(window), with_z(shape, layers.count), 3)
            .space(Space::Level0)
    }

    /// The volume at each of `points`, as a crop of one row.
    pub fn points<const D: usize>(
        volume: &Volume,
        points: impl IntoIterator<Item = [f64; D]>,
    ) -> Self {
        let points: Arc<[_]> = points.into_iter().map(|point| with_z(point, 0.0)).collect();
        let shape = [1, 1, points.len()];
        Self::new(volume, Geometry::Points(points), shape, D)
    }

    /// How an image is read between voxel centres. The default is linear; labels are always nearest.
    #[must_use]
    pub fn interpolation(mut self, interpolation: Interpolation) -> Self {
        self.interpolation = interpolation;
        self
    }

    /// What its positions and steps are measured in. Except for a surface, the default is [`Space::Voxels`].
    #[must_use]
    pub fn space(mut self, space: Space) -> Self {
        self.space = space;
        self
    }

    /// The box of `shape` at `origin` of a grid, whose voxels have these `sides` in the world. `alignment`
    /// places those voxels among the volume's. Nothing beyond the grid's `region`, an origin and a shape, is read.
    ///
    /// A 2D volume gives one slice for all of the box's.
    #[doc(hidden)]
    pub fn lined_up(
        volume: &Volume,
        sides: [[f64; 3]; 3],
        alignment: Placement,
        mut region: ([i64; 3], [usize; 3]),
        (mut origin, mut shape): ([i64; 3], [usize; 3]),
    ) -> Self {
        let (rank, mut axes) = (volume.info().axes.spatial_rank(), alignment.axes());
        if rank == 2 {
            (axes[0], origin[0], shape[0], region.0[0], region.1[0]) = ([0.0; 3], 0, 1, 0, 1);
        }
        let before: [i64; 3] = from_fn(|axis| origin[axis] - region.0[axis]);
        let after = from_fn(|axis| region.1[axis] as i64 - shape[axis] as i64 - before[axis]);
        let room = [before, after].map(|side| side.map(|voxels| voxels.max(0) as f64));
        let origin = alignment.position_of(origin.map(|index| index as f64));
        Self {
            edge: Some(Arc::new(Edge::of_region(alignment, region))),
            on_grid: Some(Arc::new(OnGrid { voxel: VoxelShape::of_sides(sides), room })),
            ..Self::new(volume, Geometry::AffineMap { origin, axes }, shape, rank)
        }
    }

    /// Reads nothing beyond the box of `shape` at `origin`, in the volume's own voxels, whatever the
    /// pipeline does. That holds out the rest of the volume, as a case's region does.
    #[must_use]
    pub fn within<const D: usize>(mut self, origin: [i64; D], shape: [usize; D]) -> Self {
        let region = (with_z(origin, 0), with_z(shape, 1));
        self.edge = Some(Arc::new(Edge::of_region(Placement::IDENTITY, region)));
        self
    }

    /// The volume that it reads.
    pub fn volume(&self) -> &Volume {
        &self.volume
    }

    /// The shape of its result: `[C, Z, Y, X]`, or `[C, Y, X]`.
    pub fn shape(&self) -> Vec<usize> {
        [&self.volume.info().shape[..1], &self.shape[3 - self.rank..]].concat()
    }

    /// The volume whose bricks give these `values`. Only the stored numbers ignore a mask.
    pub(crate) fn source(&self, values: Values) -> &Volume {
        if values == Values::Stored { &self.volume } else { self.volume.with_mask_as_nodata() }
    }

    pub(crate) fn is_affine(&self) -> bool {
        matches!(self.geometry, Geometry::AffineMap { .. })
    }

    /// The crop of `shape` whose voxel `p` lies at this affine crop's `source.apply(p)`.
    pub(crate) fn through(&self, source: AffineMap, shape: [usize; 3]) -> Self {
        let Geometry::AffineMap { origin, axes } = self.geometry else {
            unreachable!("only affine crops are folded")
        };
        let [z, y, x, origin] = (frame(origin, axes) * source).columns();
        Self { geometry: Geometry::AffineMap { origin, axes: [z, y, x] }, shape, ..self.clone() }
    }

    /// From its own voxels to the volume's, unless each pixel has a position of its own.
    pub(crate) fn frame(&self) -> Result<Option<AffineMap>> {
        Ok(self.in_voxels()?.map(|(origin, axes)| frame(origin, axes)))
    }

    /// The frame in which a vector field has its components, if that is not this crop's own.
    pub(crate) fn frame_of_vectors(&self) -> Option<AffineMap> {
        let Geometry::AffineMap { mut axes, .. } = self.geometry else { return None };
        if self.rank == 2 {
            axes[0] = IDENTITY[0];
        }
        (self.on_grid.is_some() && axes != IDENTITY).then(|| frame([0.0; 3], axes))
    }

    pub(crate) fn meaning(&self, values: Values) -> SampleMeaning {
        let info = self.volume.info();
        let nodata = info.nodata.as_ref().filter(|_| values == Values::Stored);
        let is_plain_mask = self.pads_with_zero && info.fill_id.is_none();
        let has_ids = !info.data_type.is_float() && !is_plain_mask;
        SampleMeaning {
            voxel: self.voxel_shape(),
            stored: Some(info.data_type)
                .filter(|_| info.scaling.is_none() || values == Values::Stored),
            nodata: nodata.map(|voxel| info.data_type.float_of(voxel)),
            fill_id: if has_ids { info.padding_id() } else { 0 },
            ignores_fill: has_ids && info.ignored_id().is_some(),
        }
    }

    fn voxel_shape(&self) -> VoxelShape {
        let info = self.volume.info();
        let own = || match &self.geometry {
            Geometry::Surface(window) => VoxelShape::of_sides(
                Placement::upright([window.layers.step, 1.0, 1.0], [0.0; 3]).axes(),
            ),
            _ => {
                let world = frame([0.0; 3], info.in_space.unwrap_or(info.in_level_0).axes());
                let (_, mut axes) = self.in_voxels().ok().flatten().unwrap_or(([0.0; 3], IDENTITY));
                if self.rank == 2 {
                    axes[0] = [0.0; 3];
                }
                VoxelShape::of_sides(axes.map(|axis| world.apply(axis)))
            }
        };
        self.on_grid.as_ref().map_or_else(own, |grid| grid.voxel)
    }

    /// An affine crop's origin and axes among the volume's voxels.
    fn in_voxels(&self) -> Result<Option<Frame>> {
        let placement = self.placement()?;
        let Geometry::AffineMap { origin, axes } = self.geometry else { return Ok(None) };
        Ok(Some((placement.index_of(origin), axes.map(|axis| placement.in_voxels(axis)))))
    }

    /// The pixels that need a position of their own.
    pub(crate) fn rays(&self) -> usize {
        match self.geometry {
            Geometry::AffineMap { .. } => 0,
            _ => self.shape[1].saturating_mul(self.shape[2]),
        }
    }

    /// Its positions among the volume's voxels, unless each pixel has one of its own.
    pub(crate) fn lattice(&self, interpolation: Interpolation) -> Result<Option<Lattice>> {
        let Some((origin, axes)) = self.in_voxels()? else { return Ok(None) };
        Ok(Some(Lattice::new(origin, axes, self.shape, interpolation)?))
    }

    /// Visits the bands of rays of a crop that has no lattice.
    pub(crate) fn trace(
        &self,
        interpolation: Interpolation,
        mut visit: impl FnMut(&Rays) -> Result<()>,
    ) -> Result<()> {
        let (placement, [layers, rows, columns]) = (self.placement()?, self.shape);
        let mut rays = Rays::new(layers, columns, interpolation);
        match &self.geometry {
            Geometry::AffineMap { .. } => Ok(()),
            Geometry::Surface(window) => window.trace([rows, columns], placement, rays, visit),
            Geometry::Points(points) => {
                let ray = |&point| Some(Ray { start: placement.index_of(point), step: [0.0; 3] });
                rays.extend(points.iter().map(ray))?;
                visit(&rays)
            }
        }
    }

    fn placement(&self) -> Result<Placement> {
        let info = self.volume.info();
        let placement = match self.space {
            Space::Voxels => Placement::IDENTITY,
            Space::Level0 => info.in_level_0,
            Space::Physical => info.in_space.ok_or_else(|| {
                Error::Invalid(format!(
                    "{}: its metadata gives no physical coordinates",
                    info.location
                ))
            })?,
        };
        Ok(if self.rank == 2 { placement.in_plane() } else { placement })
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
