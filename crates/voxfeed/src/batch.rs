use std::sync::Arc;

use burn::tensor::{Int, Tensor};
use voxfeed_loader::DeviceBatch;

use crate::{
    Error, Result, Role,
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
    name: String,
    role: Role,
    is_float: bool,
    shape: Vec<usize>,
    staged: Staged,
}

impl<T> Batch<T> {
    pub(crate) fn new(batch: DeviceBatch<T>, device: &Arc<TensorDevice>) -> Result<Self> {
        let (images, described): (Vec<_>, Vec<_>) = batch
            .arrays
            .into_iter()
            .map(|(name, role, image)| {
                let described = (name, role, image.data_type().is_float(), image.shape());
                ((image, role), described)
            })
            .unzip();
        let array =
            |((name, role, is_float, shape), staged)| Array { name, role, is_float, shape, staged };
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

    fn find(&self, name: &str, is_float: bool, rank: usize) -> Result<&Staged> {
        let reason = match self.arrays.iter().find(|array| array.name == name) {
            None => {
                let names: Vec<_> = self.arrays.iter().map(|array| &array.name).collect();
                format!("the batch has no array `{name}`, only {names:?}")
            }
            Some(array) if array.is_float != is_float => {
                let method = if array.is_float { "tensor" } else { "labels" };
                format!("`{name}` has the role {:?}, so `{method}` gives it", array.role)
            }
            Some(array) if array.shape.len() != rank => {
                format!("`{name}` is {:?}, not a tensor of rank {rank}", array.shape)
            }
            Some(array) => return Ok(&array.staged),
        };
        Err(Error::Invalid(reason))
    }
}
