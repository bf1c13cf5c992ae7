use std::sync::Arc;

use burn::tensor::{Int, Tensor};
use voxfeed_loader::DeviceBatch;

use crate::{
    Error, Result, Role,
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
    target: Arc<Target>,
}

#[derive(Debug)]
struct Array {
    name: String,
    role: Role,
    shape: Vec<usize>,
    staged: Staged,
}

impl<T> Batch<T> {
    pub(crate) fn new(batch: DeviceBatch<T>, target: &Arc<Target>) -> Result<Self> {
        let stage = |(name, role, image): (_, _, crate::Image)| {
            Ok(Array { name, role, shape: image.shape(), staged: target.stage(image, role)? })
        };
        let arrays = batch.arrays.into_iter().map(stage).collect::<Result<_>>()?;
        Ok(Self {
            arrays,
            indices: batch.indices,
            data: batch.data,
            padding: batch.padding,
            target: Arc::clone(target),
        })
    }

    /// The image called `name`, in the loader's [precision](crate::DataLoaderBuilder::precision).
    pub fn tensor<const D: usize>(&self, name: &str) -> Result<Tensor<D>> {
        Ok(self.target.float(self.find(name, Role::Image, D)?))
    }

    /// The labels called `name`, in the type that [`Values::Label`](crate::Values::Label) describes.
    pub fn labels<const D: usize>(&self, name: &str) -> Result<Tensor<D, Int>> {
        Ok(self.target.int(self.find(name, Role::Label, D)?))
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

    fn find(&self, name: &str, role: Role, rank: usize) -> Result<&Staged> {
        let reason = match self.arrays.iter().find(|array| array.name == name) {
            None => {
                let names: Vec<_> = self.arrays.iter().map(|array| &array.name).collect();
                format!("the batch has no array `{name}`, only {names:?}")
            }
            Some(array) if array.role != role => {
                format!("`{name}` has the role {:?}, not {role:?}", array.role)
            }
            Some(array) if array.shape.len() != rank => {
                format!("`{name}` is {:?}, not a tensor of rank {rank}", array.shape)
            }
            Some(array) => return Ok(&array.staged),
        };
        Err(Error::Invalid(reason))
    }
}
