use std::sync::Arc;

use burn::tensor::{Int, Tensor};
use voxfeed_loader::DeviceBatch;

use crate::{
    Error, Result, Role,
    pipeline::Plan,
    target::{Staged, Target},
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
    target: Arc<Target>,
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
    pub(crate) fn new(batch: DeviceBatch<T>, target: &Arc<Target>) -> Result<Self> {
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
        let arrays = described.into_iter().zip(target.stage(images)?).map(array).collect();
        Ok(Self {
            arrays,
            indices: batch.indices,
            data: batch.data,
            padding: batch.padding,
            plan: batch.plan,
            target: Arc::clone(target),
        })
    }

    /// The floats called `name`. An image has the loader's
    /// [precision](crate::DataLoaderBuilder::precision); fields and points are `f32`.
    pub fn tensor<const D: usize>(&self, name: &str) -> Result<Tensor<D>> {
        Ok(self.target.float(self.find(name, true, D)?))
    }

    /// The labels or the mask called `name`, in the type that [`Values::Label`](crate::Values::Label) describes.
    pub fn labels<const D: usize>(&self, name: &str) -> Result<Tensor<D, Int>> {
        Ok(self.target.int(self.find(name, false, D)?))
    }

    /// Each sample's index in the dataset.
    pub fn indices(&self) -> &[u64] {
        &self.indices
    }

    /// Each sample's own data.
    pub fn data(&self) -> &[T] {
        &self.data
    }

    /// How many of its last samples only fill it up, under [`Tail::Pad`](crate::Tail::Pad).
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
