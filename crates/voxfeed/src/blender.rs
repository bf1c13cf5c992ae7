use std::path::Path;

use burn::tensor::{FloatDType, Tensor};
use voxfeed_loader::Blending;

use crate::{
    Result, Volume,
    datasets::{Grid, Place},
    tensor_device::TensorDevice,
};

/// The inverse of a [`Grid`]: blends a model's output for each tile back into one volume of `f32`.
///
/// Where tiles overlap, the one whose centre is nearer counts for more, and the weights add up
/// to 1. Only a band about as deep as a tile is on the device, so a file may be larger than memory.
/// Where that band is too large as well, use [`predict`](crate::predict).
///
/// ```
/// use voxfeed::{Blender, Device, burn_device, prelude::*};
///
/// let scan = Volume::from_vec(&[20, 30], vec![7u8; 600])?;
/// let grid = Grid::new(Case::new("ct", scan), [16; 2], [4; 2])?;
/// let mut blender = Blender::in_memory(&grid, 1)?;
/// for batch in DataLoader::builder(grid).build(&burn_device(&Device::best()?))?.iter() {
///     let batch = batch?;
///     let prediction = batch.tensor::<4>("ct")? / 255.0;
///     blender.add(batch.data(), prediction)?;
/// }
/// assert_eq!(blender.finish()?.info().shape, [1, 1, 20, 30]);
/// # Ok::<(), voxfeed::Error>(())
/// ```
pub struct Blender(Blending);

impl Blender {
    /// A blender of outputs with so many `channels`, whose result stays in host memory.
    ///
    /// # Errors
    ///
    /// If there is no channel, the grid has several cases, or the result does not fit in memory.
    pub fn in_memory(grid: &Grid, channels: usize) -> Result<Self> {
        Blending::in_memory(grid, channels).map(Self)
    }

    /// A blender of outputs with so many `channels` into a `.zarr`, `.npy`, `.tif`, `.nii` or
    /// `.nii.gz`, which appears at `path` once it is finished.
    ///
    /// The file has the place of the grid's region in the world.
    ///
    /// # Errors
    ///
    /// If `path` cannot be written, or is one of the grid's volumes, lies inside one or holds one.
    /// Also if there is no channel, or the grid has several cases.
    pub fn to_file(grid: &Grid, channels: usize, path: impl AsRef<Path>) -> Result<Self> {
        Blending::to_file(grid, channels, path).map(Self)
    }

    /// Adds the `outputs` for the next tiles, which lie at `places`: a batch's own data.
    ///
    /// Tiles must come in the grid's order, so their loader must neither shuffle, shard nor pad.
    ///
    /// # Errors
    ///
    /// If `outputs` is not `[tiles, channels, ..tile shape]`, the tiles are out of order, or the
    /// file cannot be written.
    pub fn add<const D: usize>(&mut self, places: &[Place], outputs: Tensor<D>) -> Result<()> {
        let outputs = TensorDevice::new(&outputs.device(), Some(FloatDType::F32))?.take(outputs)?;
        self.0.add(places, &outputs)?;
        // The next call may come on another thread, whose stream does not wait for this one's.
        Ok(outputs.wait()?)
    }

    /// Returns the blended volume, as CZYX or CYX.
    ///
    /// # Errors
    ///
    /// If a tile was not added, or the file cannot be finished.
    pub fn finish(self) -> Result<Volume> {
        self.0.finish()
    }
}
