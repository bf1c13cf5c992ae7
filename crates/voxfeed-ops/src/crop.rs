use std::array::from_fn;

use voxfeed_io::Volume;

use crate::Interpolation;

/// A request for a grid of samples from every channel of a volume. Making one reads nothing.
///
/// Coordinates are ZYX, or YX for a 2D volume, and voxel `i` has its centre at `i`. Outside the
/// volume every voxel is its fill value.
#[derive(Clone, Debug)]
pub struct Crop {
    pub(crate) volume: Volume,
    pub(crate) origin: [f64; 3],
    pub(crate) axes: [[f64; 3]; 3],
    pub(crate) shape: [usize; 3],
    pub(crate) rank: usize,
    pub(crate) interpolation: Interpolation,
}

impl Crop {
    /// The box of `shape` voxels that starts at `origin`.
    pub fn aligned<const D: usize>(volume: &Volume, origin: [i64; D], shape: [usize; D]) -> Self {
        let identity = from_fn(|axis| from_fn(|dim| f64::from(axis == dim)));
        Self::oriented(volume, origin.map(|index| index as f64), identity, shape)
    }

    /// A box in any affine frame: voxel `[k, j, i]` is the volume at
    /// `origin + k·axes[0] + j·axes[1] + i·axes[2]`.
    pub fn oriented<const D: usize>(
        volume: &Volume,
        origin: [f64; D],
        axes: [[f64; D]; D],
        shape: [usize; D],
    ) -> Self {
        Self {
            volume: volume.clone(),
            origin: with_z(origin, 0.0),
            axes: with_z(axes.map(|axis| with_z(axis, 0.0)), [0.0; 3]),
            shape: with_z(shape, 1),
            rank: D,
            interpolation: Interpolation::Linear,
        }
    }

    /// How an image is read between voxel centres. The default is linear; labels are always nearest.
    #[must_use]
    pub fn interpolation(mut self, interpolation: Interpolation) -> Self {
        self.interpolation = interpolation;
        self
    }
}

fn with_z<T: Copy, const D: usize>(values: [T; D], z: T) -> [T; 3] {
    const { assert!(D == 2 || D == 3, "a crop is 2D or 3D") };
    let mut zyx = [z; 3];
    zyx[3 - D..].copy_from_slice(&values);
    zyx
}
