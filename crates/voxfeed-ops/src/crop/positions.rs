//! Where a crop's voxels lie in its volume.

use voxfeed_io::Placement;
use voxfeed_kernels::{
    sample::{Lattice, Ray, Rays},
    warp::AffineMap,
};

use super::{Crop, Geometry, IDENTITY, Space, frame};
use crate::{Error, Interpolation, Result};

/// An origin, and the step along each axis.
pub(super) type Frame = ([f64; 3], [[f64; 3]; 3]);

impl Crop {
    pub(crate) fn is_affine(&self) -> bool {
        matches!(self.geometry, Geometry::Affine { .. })
    }

    /// The crop of `shape` whose voxel `p` lies at this affine crop's `source.apply(p)`.
    pub(crate) fn through(&self, source: AffineMap, shape: [usize; 3]) -> Self {
        let Geometry::Affine { origin, axes } = self.geometry else {
            unreachable!("only affine crops are folded")
        };
        let [z, y, x, origin] = (frame(origin, axes) * source).columns();
        Self { geometry: Geometry::Affine { origin, axes: [z, y, x] }, shape, ..self.clone() }
    }

    /// The map from the crop's voxels to the volume's, unless each pixel has a position of its own.
    pub(crate) fn frame(&self) -> Result<Option<AffineMap>> {
        Ok(self.in_voxels()?.map(|(origin, axes)| frame(origin, axes)))
    }

    /// The frame in which a vector field has its components, if that is not this crop's own.
    pub(crate) fn frame_of_vectors(&self) -> Option<AffineMap> {
        let Geometry::Affine { mut axes, .. } = self.geometry else { return None };
        if self.rank == 2 {
            axes[0] = IDENTITY[0];
        }
        (self.on_grid.is_some() && axes != IDENTITY).then(|| frame([0.0; 3], axes))
    }

    /// An affine crop's origin and axes among the volume's voxels.
    pub(super) fn in_voxels(&self) -> Result<Option<Frame>> {
        let placement = self.placement()?;
        let Geometry::Affine { origin, axes } = self.geometry else { return Ok(None) };
        Ok(Some((placement.index_of(origin), axes.map(|axis| placement.in_voxels(axis)))))
    }

    /// How many pixels need a position of their own.
    pub(crate) fn rays(&self) -> usize {
        match self.geometry {
            Geometry::Affine { .. } => 0,
            _ => self.shape[1].saturating_mul(self.shape[2]),
        }
    }

    /// The crop's positions among the volume's voxels, unless each pixel has one of its own.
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
            Geometry::Affine { .. } => Ok(()),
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
