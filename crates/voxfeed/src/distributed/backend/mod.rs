//! The libraries whose collectives carry the data: NCCL for CUDA, and MPI for the CPU.

#[cfg(feature = "mpi")]
mod mpi;
#[cfg(feature = "cuda")]
mod nccl;
mod worker;

use std::sync::Arc;

use burn::tensor::Tensor;
use voxfeed_io::{Error, Result};

use super::control::Health;
use crate::{Device, Shard};

/// Each method is a collective: all ranks call it with data of the same size, and get one result.
pub trait Backend: Send {
    fn sum(&self, values: Vec<f64>) -> Result<Vec<f64>>;

    /// The tensors are of `f32` or `f64`, and none is empty.
    fn sum_tensors(&self, tensors: Vec<Tensor<1>>) -> Result<Vec<Tensor<1>>>;

    /// Gives rank 0's bytes.
    fn broadcast(&self, bytes: Vec<u8>) -> Result<Vec<u8>>;
}

type Connect = Box<dyn FnOnce(Vec<u8>, Arc<Health>) -> Result<Box<dyn Backend>>>;

/// A back end that this rank could use, once it has met the others.
pub struct Offer {
    name: &'static str,
    key: Vec<u8>,
    connect: Connect,
}

impl Offer {
    pub fn new(device: &Device, shard: Shard) -> Result<Self> {
        let offer = match device.cuda_index() {
            #[cfg(feature = "cuda")]
            Some(index) => nccl::offer(index, shard),
            #[cfg(feature = "mpi")]
            None => Ok(mpi::offer(shard)),
            #[allow(unreachable_patterns, reason = "the features decide which arms exist")]
            _ => Err(Error::unsupported("ranks on the CPU need a build with the feature `mpi`")),
        };
        let (rank, world) = (shard.rank(), shard.world());
        offer.map_err(|it| it.context(format!("rank {rank} of {world} cannot reach the others")))
    }

    /// The device and its library, for messages.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// What the other ranks need from rank 0, to connect.
    pub fn key(&self) -> &[u8] {
        &self.key
    }

    /// Connects to the other ranks, with rank 0's `key`.
    pub fn connect(self, key: Vec<u8>, health: Arc<Health>) -> Result<Box<dyn Backend>> {
        (self.connect)(key, health)
    }
}
