use std::{path::Path, sync::Arc};

use burn::tensor::{Device as BurnDevice, Tensor};

use crate::{
    Batch, BoxError, Completion, Prediction, Result, datasets::Place, tensor_device::TensorDevice,
};

/// Runs `model` over all tiles of a [`Prediction`], and writes its blended outputs to `path`.
///
/// `model` is given batches of tiles on `device`, and returns `[tiles, channels, ..tile shape]`, or
/// smaller tiles with the same centres. Its first batch is a trial, whose outputs are not written.
///
/// `path` may be any [format](crate::io::Writer::create) that voxfeed writes. A `.zarr` has a pyramid,
/// may lie in a bucket, is shared out among ranks, and is taken up again after a kill.
///
/// ```
/// use voxfeed::{Predicted, Prediction, predict, prelude::*};
///
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path().join("bright.zarr");
/// let device = voxfeed::burn_device(&voxfeed::Device::best()?);
/// let scan = Volume::from_vec(&[20, 30], vec![7u8; 600])?;
/// let tiles = Prediction::new(Case::new("ct", scan), [16; 2], [8; 2]).values(Predicted::Argmax);
/// predict(tiles, &path, &device, |batch| Ok(batch.tensor::<4>("ct")? - 5.0))?;
/// assert_eq!(Volume::open(&path)?.info().shape, [1, 1, 20, 30]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
///
/// If a setting does not fit the case, the case cannot be read, the model fails or gives another
/// shape, `path` cannot be written or would change the case, or the run is broken off. An earlier
/// output then stays, unless a bucket has begun to copy the finished one into its place.
pub fn predict<const D: usize>(
    prediction: Prediction<'_>,
    path: impl AsRef<Path>,
    device: &BurnDevice,
    mut model: impl FnMut(Batch<Place>) -> Result<Tensor<D>, BoxError>,
) -> Result<Completion> {
    let device = Arc::new(TensorDevice::new(device, None)?);
    let own = Arc::clone(&device);
    let stage = move |batch| Batch::new(batch, &own);
    prediction.run(path, &device.kernels, stage, |batch| Ok(device.take(model(batch)?)?))
}
