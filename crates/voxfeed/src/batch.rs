use std::{path::Path, sync::Arc};

use burn::tensor::{Int, Tensor};
use voxfeed_loader::DeviceBatch;
use voxfeed_ops::sheet::{self, Description};

use crate::{
    Error, Result,
    pipeline::Plan,
    tensor_device::{Staged, TensorDevice},
};

/// The arrays of several samples as Burn tensors, with the samples' own data.
///
/// Tensors are `[N, C, Z, Y, X]`, or `[N, C, Y, X]` from 2D volumes. On CUDA a tensor is the very
/// buffer that the kernels wrote.
#[derive(Debug)]
pub struct Batch<T = ()> {
    arrays: Vec<Array>,
    indices: Vec<u64>,
    data: Vec<T>,
    padding: usize,
    plan: Plan,
    device: Arc<TensorDevice>,
}

#[derive(Debug)]
struct Array {
    description: Description,
    staged: Staged,
}

impl<T> Batch<T> {
    pub(crate) fn new(batch: DeviceBatch<T>, device: &Arc<TensorDevice>) -> Result<Self> {
        let (described, images): (Vec<_>, Vec<_>) = batch
            .arrays
            .into_iter()
            .map(|(name, role, image)| (Description::of(&name, role, &image), (image, role)))
            .unzip();
        let array = |(description, staged)| Array { description, staged };
        let arrays = described.into_iter().zip(device.stage(images)?).map(array).collect();
        Ok(Self {
            arrays,
            indices: batch.indices,
            data: batch.data,
            padding: batch.padding,
            plan: batch.plan,
            device: Arc::clone(device),
        })
    }

    /// The array of floats called `name`. An image has the loader's
    /// [precision](crate::DataLoaderBuilder::precision); fields and points are `f32`.
    ///
    /// # Errors
    ///
    /// If the batch has no such array, it holds integers, or its rank is not `D`.
    pub fn tensor<const D: usize>(&self, name: &str) -> Result<Tensor<D>> {
        Ok(self.device.float(self.find(name, true, D)?))
    }

    /// The labels or the mask called `name`, in the type that
    /// [`Values::Label`](crate::Values::Label) describes.
    ///
    /// # Errors
    ///
    /// If the batch has no such array, it holds floats, or its rank is not `D`.
    pub fn labels<const D: usize>(&self, name: &str) -> Result<Tensor<D, Int>> {
        Ok(self.device.int(self.find(name, false, D)?))
    }

    /// Each sample's index in the dataset.
    pub fn indices(&self) -> &[u64] {
        &self.indices
    }

    /// Each sample's own data.
    pub fn data(&self) -> &[T] {
        &self.data
    }

    /// How many of the last samples only fill the batch up, under [`Tail::Pad`](crate::Tail::Pad).
    pub fn padding(&self) -> usize {
        self.padding
    }

    /// What the pipeline drew for these samples: to print, save, replay or invert.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// Writes a [picture](crate::Sheet) of the batch to a `.png`, with its labels over its images.
    ///
    /// Missing voxels are 0 in a batch, so the picture marks them only if the loader has
    /// [`valid_masks`](crate::DataLoaderBuilder::valid_masks).
    ///
    /// # Errors
    ///
    /// If the batch has no image, field, label or mask, or `path` is not writable.
    pub fn save_sheet(&self, path: impl AsRef<Path>) -> Result<()> {
        let download = |array: &Array| array.staged.to_host(array.description.spec().data_type());
        let voxels = self.arrays.iter().map(download).collect::<Result<Vec<_>>>()?;
        let descriptions = self.arrays.iter().map(|array| &array.description);
        let sheet = sheet::of_voxels(descriptions.zip(voxels.iter().map(|it| it.as_bytes())))?;
        Ok(sheet.save(path)?)
    }

    fn find(&self, name: &str, is_float: bool, rank: usize) -> Result<&Staged> {
        let Some(array) = self.arrays.iter().find(|array| array.description.name() == name) else {
            let names: Vec<_> = self.arrays.iter().map(|array| array.description.name()).collect();
            return Err(Error::Invalid(format!("the batch has no array `{name}`, only {names:?}")));
        };
        let (role, spec) = (array.description.role(), array.description.spec());
        let reason = if spec.data_type().is_float() != is_float {
            let method = if is_float { "labels" } else { "tensor" };
            format!("`{name}` has the role {role:?}, so `{method}` gives it")
        } else if spec.rank() + 2 != rank {
            format!("`{name}` is {:?}, not a tensor of rank {rank}", spec.shape())
        } else {
            return Ok(&array.staged);
        };
        Err(Error::Invalid(reason))
    }
}
