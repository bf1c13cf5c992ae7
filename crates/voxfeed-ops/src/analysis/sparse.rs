use std::ops::ControlFlow;

use voxfeed_io::{DataType, Volume};
use voxfeed_kernels::{Scratch, Selection, components::Connectivity, sparse::SparseGrid};

use super::{Components, stream};
use crate::{Device, Image, Result, image::ImageSpec};

/// A mask on a device, whose memory follows its active voxels and not their bounding box.
///
/// Coordinates are ZYX, from −2^23 to 2^23 − 1. Up to 2^31 voxels may be active.
#[derive(Clone, Debug)]
pub struct SparseMask(SparseGrid);

impl SparseMask {
    /// The mask in which just these ZYX `voxels` are active. A voxel may be listed twice.
    ///
    /// # Errors
    ///
    /// If a coordinate lies outside −2^23 to 2^23 − 1, or the device has no room.
    pub fn from_coordinates(device: &Device, voxels: &[[i32; 3]]) -> Result<Self> {
        let mut builder = SparseGrid::builder(&device.client());
        builder.add_voxels(voxels)?;
        Ok(Self(builder.build()?))
    }

    /// The mask of the selected voxels of `volume`, which is read a piece at a time.
    ///
    /// `progress` is told the fraction that is done, and may break off.
    ///
    /// # Errors
    ///
    /// If the volume has several channels, an axis longer than 2^23 or more than 2^31 selected
    /// voxels, if it cannot be read, or if `progress` breaks off.
    pub fn from_volume(
        device: &Device,
        volume: &Volume,
        selection: Selection,
        progress: impl FnMut(f64) -> ControlFlow<()>,
    ) -> Result<Self> {
        stream::read_grid(&device.client(), volume, selection, progress).map(Self)
    }

    /// The grid of leaves, which knows its size and can be given to kernels.
    pub fn grid(&self) -> &SparseGrid {
        &self.0
    }

    /// The ZYX coordinates of the active voxels, as `[1, 1, active, 3]` of `int32`. Every list with
    /// a value for each active voxel is in this order.
    ///
    /// # Errors
    ///
    /// If more than 2^31 / 3 voxels are active, or the device has no room.
    pub fn coordinates(&self) -> Result<Image> {
        let spec = ImageSpec::new(&[1, 1, self.0.active_voxels(), 3], DataType::I32)?;
        let coordinates = Image::from_array(self.0.coordinates()?, spec)?;
        coordinates.wait()?;
        Ok(coordinates)
    }

    /// The mask's connected components, with the ids that [`label`](super::label) gives a dense
    /// copy.
    ///
    /// # Errors
    ///
    /// If the device fails or has no room.
    pub fn label(&self, connectivity: Connectivity) -> Result<Components> {
        let mut scratch = Scratch::new(self.0.client(), self.0.label_scratch_bytes())?;
        let spec = ImageSpec::new(&[1, 1, 1, self.0.active_voxels()], DataType::U32)?;
        Components::new(self.0.label(connectivity, &mut scratch)?, spec)
    }

    /// A dense copy of the box of ZYX `lengths` at `origin`, as `[1, 1, Z, Y, X]`. The active
    /// voxels get their `values`, such as labels, and all others 0.
    ///
    /// # Errors
    ///
    /// If `values` does not have one for each active voxel, or the box is too large for the device.
    pub fn paint(&self, values: &Image, origin: [i32; 3], lengths: [usize; 3]) -> Result<Image> {
        let dense = self.0.paint(&values.array, origin, lengths)?;
        let spec = ImageSpec::new(&dense.shape(), values.data_type())?;
        let dense = Image::from_array(dense, spec)?;
        dense.wait()?;
        Ok(dense)
    }
}

impl From<SparseGrid> for SparseMask {
    fn from(grid: SparseGrid) -> Self {
        Self(grid)
    }
}
