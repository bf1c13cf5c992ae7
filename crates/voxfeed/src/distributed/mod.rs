//! Data-parallel training: one model in many processes, each with its share of the batches.
//!
//! The processes, called ranks, form a [`ProcessGroup`]. It averages their gradients through NCCL on
//! CUDA, and through MPI on the CPU if the feature `mpi` is on. In a process that runs alone the
//! same program needs neither.

// A build without a back end can only run alone, and leaves most of this module unused.
#![cfg_attr(not(any(feature = "cuda", feature = "mpi")), allow(dead_code))]

mod backend;
mod buckets;
mod builder;
mod control;
mod group;
mod in_step;
mod module;

pub use builder::ProcessGroupBuilder;
pub use group::ProcessGroup;
pub use in_step::InStep;
use voxfeed_loader::Launch;

use crate::{Device, Result};

/// The device for this rank: its own among the GPUs that it sees, or the CPU if it sees none.
///
/// The ranks of a machine take its GPUs in turn. A process that runs alone gets [`Device::best`].
///
/// # Errors
///
/// If the launcher's variables are broken, or [`Device::best`] fails.
pub fn local_device() -> Result<Device> {
    let local_rank = Launch::from_env()?.local_rank as usize;
    let gpus = Vec::from_iter(Device::all().filter(|device| device.cuda_index().is_some()));
    match local_rank.checked_rem(gpus.len()) {
        Some(index) => Ok(gpus[index].clone()),
        None => Ok(Device::best()?),
    }
}
