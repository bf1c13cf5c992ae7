use super::Launch;
use crate::{
    Result,
    error::{ensure, ensure_count},
};

const MAX_WORLD: u32 = 1 << 20;

/// One of the processes that share an epoch. Rank `r` of `W` takes batches `r`, `r + W`, and so on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    rank: u32,
    world: u32,
}

impl Shard {
    /// The only process, which takes every batch.
    pub const WHOLE: Self = Self { rank: 0, world: 1 };

    /// Process `rank`, counted from 0, of `world` processes: at most 2^20.
    ///
    /// # Errors
    ///
    /// If `world` is 0 or above 2^20, or `rank` is not below it.
    pub fn new(rank: u32, world: u32) -> Result<Self> {
        ensure_count(world as usize, MAX_WORLD as usize, || {
            format!("a world size of {world} is not between 1 and {MAX_WORLD}")
        })?;
        ensure(rank < world, || {
            format!("there is no rank {rank} in a world of {world}: ranks count from 0")
        })?;
        Ok(Self { rank, world })
    }

    /// The shard that torchrun, an MPI's `mpirun` or Slurm's `srun` gave this process, or else
    /// [`WHOLE`](Self::WHOLE).
    ///
    /// A Slurm batch script, and a program that is typed into the shell of `srun --pty`, run alone.
    ///
    /// # Errors
    ///
    /// If the launcher's variables are not whole numbers, contradict each other, or give a rank
    /// without a world size.
    pub fn from_env() -> Result<Self> {
        Ok(Launch::from_env()?.shard)
    }

    /// This process's number, counted from 0.
    pub fn rank(self) -> u32 {
        self.rank
    }

    /// The number of processes.
    pub fn world(self) -> u32 {
        self.world
    }
}
