use std::ops::ControlFlow;

use voxfeed_io::{DataType, Volume};
use voxfeed_kernels::{Scratch, Selection, components::Connectivity, sparse::SparseGrid};

use super::{Components, stream};
use crate::{Device, Image, Result, form::Form};

/// A mask on a device, whose memory follows its active voxels and not their bounding box.
///
/// Coordinates are ZYX, from −2^23 to 2^23 − 1. Up to 2^31 voxels may be active.
#[derive(Clone, Debug)]
pub struct SparseMask(SparseGrid);

impl SparseMask {
    /// The mask of these voxels. They may repeat.
    pub fn from_coordinates(device: &Device, voxels: &[[i32; 3]]) -> Result<Self> {
        let mut builder = SparseGrid::builder(&device.client());
        builder.add_voxels(voxels)?;
        Ok(Self(builder.build()?))
    }

    /// The selected voxels of `volume`, which has one channel and is read a piece at a time.
    ///
    /// `progress` is told the fraction that is done, and may break off, which is an error.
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

    /// `[1, 1, active, 3]` of `int32`. Any list of a value for each active voxel is in this order.
    pub fn coordinates(&self) -> Result<Image> {
        let form = Form::new(&[1, 1, self.0.active_voxels(), 3], DataType::I32)?;
        let coordinates = Image::from_array(self.0.coordinates()?, form)?;
        coordinates.wait()?;
        Ok(coordinates)
    }

    /// Its components, with the ids that [`label`](super::label) gives a dense copy.
    pub fn label(&self, connectivity: Connectivity) -> Result<Components> {
        let mut scratch = Scratch::new(self.0.client(), self.0.label_scratch_bytes())?;
        let form = Form::new(&[1, 1, 1, self.0.active_voxels()], DataType::U32)?;
        Components::new(self.0.label(connectivity, &mut scratch)?, form)
    }

    /// The box of ZYX `lengths` at `origin`, as `[1, 1, Z, Y, X]`. It has `values`, such as labels,
    /// at the active voxels, and 0 elsewhere.
    pub fn paint(&self, values: &Image, origin: [i32; 3], lengths: [usize; 3]) -> Result<Image> {
        let dense = self.0.paint(&values.array, origin, lengths)?;
        let form = Form::new(&dense.shape(), values.data_type())?;
        let dense = Image::from_array(dense, form)?;
        dense.wait()?;
        Ok(dense)
    }
}

impl From<SparseGrid> for SparseMask {
    fn from(grid: SparseGrid) -> Self {
        Self(grid)
    }
}
