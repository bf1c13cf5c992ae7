use std::env;

use super::slurm::{self, SlurmTask};
use crate::{
    Error, Result,
    error::{ensure, ensure_count},
};

const MAX_WORLD: u32 = 1 << 20;

/// The variables for rank and world size, innermost launcher first: torchrun may run under
/// `mpirun`, and either under Slurm.
const LAUNCHERS: [(&str, &[&str]); 3] = [
    ("RANK", &["WORLD_SIZE"]),
    ("OMPI_COMM_WORLD_RANK", &["OMPI_COMM_WORLD_SIZE"]),
    ("SLURM_PROCID", &["SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"]),
];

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

    /// The shard that torchrun, Open MPI or Slurm's `srun` gave this process, or else
    /// [`WHOLE`](Self::WHOLE).
    ///
    /// A Slurm batch script, and a program that is typed into the shell of `srun --pty`, run alone.
    ///
    /// # Errors
    ///
    /// If the launcher's variables are not whole numbers, contradict each other, or give a rank
    /// without a world size.
    pub fn from_env() -> Result<Self> {
        let variable = |name: &str| env::var(name).ok().filter(|value| !value.trim().is_empty());
        Self::from_variables(variable, SlurmTask::find)
    }

    fn from_variables(
        variable: impl Fn(&str) -> Option<String>,
        find_task: impl Fn(&str) -> Option<SlurmTask>,
    ) -> Result<Self> {
        let number = |name: &str| {
            let parse = |text: String| {
                let invalid = || Error::Invalid(format!("{name} is `{text}`, not a whole number"));
                text.trim().parse::<u32>().map_err(|_| invalid())
            };
            variable(name).map(parse).transpose()
        };
        for (rank_name, world_names) in LAUNCHERS {
            let Some(world_name) = world_names.iter().find(|name| variable(name).is_some()) else {
                continue;
            };
            let (Some(rank), Some(world)) = (number(rank_name)?, number(world_name)?) else {
                continue;
            };
            if rank_name == "SLURM_PROCID" && rank == 0 && slurm::runs_alone(&variable, &find_task)
            {
                break;
            }
            return Self::new(rank, world).map_err(|error| {
                let reason = format!("{rank_name} and {world_name}: {error}");
                match error {
                    Error::OverLimit(_) => Error::OverLimit(reason),
                    _ => Error::Invalid(reason),
                }
            });
        }
        // Taking every batch would silently repeat the other ranks' work.
        match LAUNCHERS.iter().find(|(name, _)| matches!(number(name), Ok(Some(1..)))) {
            Some((rank, world)) => {
                Err(Error::Invalid(format!("{rank} is set, but {} is not", world.join(" or "))))
            }
            None => Ok(Self::WHOLE),
        }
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

#[cfg(test)]
mod tests {
    use super::*;

    fn shard(environment: &str) -> Result<(u32, u32), String> {
        shard_under(None, environment)
    }

    fn shard_under(task: Option<SlurmTask>, environment: &str) -> Result<(u32, u32), String> {
        let variable = |name: &str| {
            let mut pairs = environment.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.find(|(other, _)| *other == name).map(|(_, value)| value.into())
        };
        let shard = Shard::from_variables(variable, |_| task).map_err(|error| error.to_string())?;
        Ok((shard.rank, shard.world))
    }

    #[test]
    fn the_innermost_launcher_decides() {
        let slurm = "SLURM_JOB_ID=9 SLURM_STEP_ID=0 SLURM_PROCID=1 SLURM_NTASKS=4";
        let mpi = "OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=3";
        assert_eq!(shard(""), Ok((0, 1)));
        assert_eq!(shard(slurm), Ok((1, 4)));
        assert_eq!(shard(&format!("{slurm} SLURM_STEP_NUM_TASKS=2")), Ok((1, 2)));
        assert_eq!(shard(&format!("{slurm} {mpi}")), Ok((2, 3)));
        assert_eq!(shard(&format!("{slurm} {mpi} RANK=5 WORLD_SIZE=8")), Ok((5, 8)));
    }

    #[test]
    fn a_batch_script_without_srun_takes_everything() {
        assert_eq!(shard("SLURM_JOB_ID=9 SLURM_PROCID=0 SLURM_NTASKS=4"), Ok((0, 1)));
    }

    /// Each row is what Slurm 22.05 gave a program that was started that way.
    #[test]
    fn a_program_in_a_slurm_shell_takes_everything_and_an_srun_from_there_shards() {
        let task =
            |has_terminal, shares_our_group| Some(SlurmTask { has_terminal, shares_our_group });
        for (how, task, step, rank, world) in [
            ("typed into `srun --pty bash`", task(true, false), "0", 0, 1),
            ("typed into a later such step", task(true, false), "3", 0, 1),
            ("by `srun` from that shell", task(false, true), "1", 0, 4),
            ("the same, as a later rank", task(false, false), "1", 2, 4),
            ("by `srun --pty` itself", task(true, true), "0", 0, 4),
            ("by `srun` from the shell of `salloc`", task(false, true), "0", 0, 4),
            ("typed into the shell, in a container", None, "0", 0, 1),
            ("by `srun` from the shell, in a container", None, "1", 0, 4),
        ] {
            let environment = format!(
                "SLURM_JOB_ID=9 SLURM_STEP_ID={step} SLURM_PROCID={rank} SLURM_STEP_NUM_TASKS=4 \
                 SLURM_PTY_PORT=44119 SLURM_TASK_PID=77"
            );
            assert_eq!(shard_under(task, &environment), Ok((rank, world)), "{how}");
        }
    }

    #[test]
    fn a_broken_environment_is_refused_by_name() {
        for (environment, cause) in [
            ("RANK=3 WORLD_SIZE=3", "RANK and WORLD_SIZE: there is no rank 3"),
            ("RANK=one WORLD_SIZE=3", "RANK is `one`"),
            ("RANK=1", "WORLD_SIZE is not"),
        ] {
            assert!(shard(environment).unwrap_err().contains(cause), "{environment}");
        }
    }
}
