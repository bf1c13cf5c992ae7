//! What the launcher of a job tells each of its processes, through environment variables.

use std::env;

use super::{
    Shard,
    slurm::{self, SlurmTask},
};
use crate::{Error, Result};

/// The names of a launcher's variables.
struct Launcher {
    rank: &'static str,
    world: &'static [&'static str],
    local_rank: &'static str,
    ranks_per_machine: &'static [&'static str],
    /// Those that are equal on all ranks of a job, and tell it from other jobs.
    job: &'static [&'static str],
}

/// Innermost launcher first: torchrun may run under `mpirun`, and either under Slurm.
const LAUNCHERS: [Launcher; 4] = [TORCHRUN, OPEN_MPI, HYDRA, SLURM];

const TORCHRUN: Launcher = Launcher {
    rank: "RANK",
    world: &["WORLD_SIZE"],
    local_rank: "LOCAL_RANK",
    ranks_per_machine: &["LOCAL_WORLD_SIZE"],
    job: &["TORCHELASTIC_RUN_ID"],
};
const OPEN_MPI: Launcher = Launcher {
    rank: "OMPI_COMM_WORLD_RANK",
    world: &["OMPI_COMM_WORLD_SIZE"],
    local_rank: "OMPI_COMM_WORLD_LOCAL_RANK",
    ranks_per_machine: &["OMPI_COMM_WORLD_LOCAL_SIZE"],
    job: &["PMIX_NAMESPACE"],
};
/// The `mpirun` of MPICH and of Intel MPI.
const HYDRA: Launcher = Launcher {
    rank: "PMI_RANK",
    world: &["PMI_SIZE"],
    local_rank: "MPI_LOCALRANKID",
    ranks_per_machine: &["MPI_LOCALNRANKS"],
    job: &["SLURM_JOB_ID"],
};
const SLURM: Launcher = Launcher {
    rank: "SLURM_PROCID",
    world: &["SLURM_STEP_NUM_TASKS", "SLURM_NTASKS"],
    local_rank: "SLURM_LOCALID",
    ranks_per_machine: &["SLURM_STEP_TASKS_PER_NODE", "SLURM_TASKS_PER_NODE"],
    job: &["SLURM_JOB_ID", "SLURM_STEP_ID"],
};

/// The place of this process in a job of torchrun, MPI or Slurm.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launch {
    /// The rank and the world size.
    pub shard: Shard,
    /// The number of this process among those on its machine. It is the rank if that is not known.
    pub local_rank: u32,
    /// Whether the launcher says that this machine has all ranks.
    pub is_on_one_machine: bool,
    /// Tells this job from others. It is empty if the launcher gives its jobs no name.
    pub job: String,
    /// The first of the job's machines, if the launcher lists them.
    pub first_host: Option<String>,
}

impl Launch {
    /// The launch that the environment describes.
    ///
    /// # Errors
    ///
    /// Where [`Shard::from_env`] fails.
    pub fn from_env() -> Result<Self> {
        let variable = |name: &str| env::var(name).ok().filter(|value| !value.trim().is_empty());
        Self::from_variables(variable, SlurmTask::find)
    }

    /// The launch of a process of which only `shard` is known.
    pub fn of(shard: Shard) -> Self {
        let (local_rank, is_on_one_machine) = (shard.rank(), shard.world() == 1);
        Self { shard, local_rank, is_on_one_machine, job: String::new(), first_host: None }
    }

    fn from_variables(
        variable: impl Fn(&str) -> Option<String>,
        find_task: impl Fn(&str) -> Option<SlurmTask>,
    ) -> Result<Self> {
        for launcher in &LAUNCHERS {
            let Some(shard) = launcher.shard(&variable)? else { continue };
            // `srun --mpi=pmi2` repeats its rank in PMI's variables, but says more in its own.
            if launcher.rank == HYDRA.rank
                && HYDRA.ranks_on_machine(&variable).is_none()
                && SLURM.shard(&variable)? == Some(shard)
            {
                continue;
            }
            let is_slurm = launcher.rank == SLURM.rank;
            if is_slurm && shard.rank() == 0 && slurm::runs_alone(&variable, &find_task) {
                break;
            }
            let local_rank = variable(launcher.local_rank).and_then(|it| it.trim().parse().ok());
            let hosts = variable("SLURM_STEP_NODELIST").filter(|_| is_slurm);
            return Ok(Self {
                shard,
                local_rank: local_rank.unwrap_or(shard.rank()),
                is_on_one_machine: launcher.ranks_on_machine(&variable) == Some(shard.world()),
                job: Vec::from_iter(launcher.job.iter().filter_map(|it| variable(it))).join(" "),
                first_host: hosts.as_deref().map(slurm::first_host),
            });
        }
        // Taking every batch would silently repeat the other ranks' work.
        match LAUNCHERS.iter().find(|it| matches!(number(it.rank, &variable), Ok(Some(1..)))) {
            Some(Launcher { rank, world, .. }) => {
                Err(Error::Invalid(format!("{rank} is set, but {} is not", world.join(" or "))))
            }
            None => Ok(Self::of(Shard::WHOLE)),
        }
    }
}

/// The most ranks on one machine, as the innermost launcher that gives such a number has it.
pub(crate) fn stated_ranks_on_machine(variable: impl Fn(&str) -> Option<String>) -> Option<u32> {
    LAUNCHERS.iter().find_map(|launcher| launcher.ranks_on_machine(&variable))
}

impl Launcher {
    fn shard(&self, variable: impl Fn(&str) -> Option<String>) -> Result<Option<Shard>> {
        let Some(world_name) = self.world.iter().find(|name| variable(name).is_some()) else {
            return Ok(None);
        };
        let (Some(rank), Some(world)) =
            (number(self.rank, &variable)?, number(world_name, &variable)?)
        else {
            return Ok(None);
        };
        Shard::new(rank, world).map(Some).map_err(|error| {
            let reason = format!("{} and {world_name}: {error}", self.rank);
            match error {
                Error::OverLimit(_) => Error::OverLimit(reason),
                _ => Error::Invalid(reason),
            }
        })
    }

    fn ranks_on_machine(&self, variable: impl Fn(&str) -> Option<String>) -> Option<u32> {
        // Slurm lists all machines, as in `4(x2),3`.
        let most = |list: String| {
            list.split(',').filter_map(|item| item.split('(').next()?.trim().parse().ok()).max()
        };
        self.ranks_per_machine.iter().find_map(|name| most(variable(name)?))
    }
}

fn number(name: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Option<u32>> {
    let parse = |text: String| {
        let invalid = || Error::Invalid(format!("{name} is `{text}`, not a whole number"));
        text.trim().parse().map_err(|_| invalid())
    };
    variable(name).map(parse).transpose()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shard(environment: &str) -> Result<(u32, u32), String> {
        shard_under(None, environment)
    }

    fn shard_under(task: Option<SlurmTask>, environment: &str) -> Result<(u32, u32), String> {
        let shard = launch(task, environment).map_err(|error| error.to_string())?.shard;
        Ok((shard.rank(), shard.world()))
    }

    fn launch(task: Option<SlurmTask>, environment: &str) -> Result<Launch> {
        let variable = |name: &str| {
            let mut pairs = environment.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.find(|(other, _)| *other == name).map(|(_, value)| value.into())
        };
        Launch::from_variables(variable, |_| task)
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
        assert_eq!(shard(&format!("{slurm} PMI_RANK=6 PMI_SIZE=7")), Ok((6, 7)));
    }

    #[test]
    fn the_launcher_that_gives_the_rank_also_gives_its_machine_and_its_job() {
        let slurm = "SLURM_JOB_ID=9 SLURM_STEP_ID=2 SLURM_PROCID=3 SLURM_NTASKS=4 SLURM_LOCALID=1 \
                     SLURM_STEP_TASKS_PER_NODE=2(x2) SLURM_STEP_NODELIST=gpu[07-08]";
        let open_mpi = "OMPI_COMM_WORLD_RANK=2 OMPI_COMM_WORLD_SIZE=3 PMIX_NAMESPACE=77 \
                        OMPI_COMM_WORLD_LOCAL_RANK=2 OMPI_COMM_WORLD_LOCAL_SIZE=3";
        let mpich = "PMI_RANK=3 PMI_SIZE=4 MPI_LOCALRANKID=0 MPI_LOCALNRANKS=1";
        for (inner, expected) in [
            ("", (1, false, "9 2", Some("gpu07"))),
            // As from `srun --mpi=pmi2`.
            ("PMI_RANK=3 PMI_SIZE=4", (1, false, "9 2", Some("gpu07"))),
            (mpich, (0, false, "9", None)),
            (open_mpi, (2, true, "77", None)),
            ("RANK=5 WORLD_SIZE=8", (5, false, "", None)),
        ] {
            let it = launch(None, &format!("{slurm} {inner}")).unwrap();
            let found = (it.local_rank, it.is_on_one_machine, &*it.job, it.first_host.as_deref());
            assert_eq!(found, expected, "{inner}");
        }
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
            let with_pmi = format!("{environment} PMI_RANK={rank} PMI_SIZE=4");
            assert_eq!(shard_under(task, &with_pmi), Ok((rank, world)), "{how}, with PMI");
        }
    }

    #[test]
    fn a_broken_environment_is_refused_by_name() {
        for (environment, cause) in [
            ("RANK=3 WORLD_SIZE=3", "RANK and WORLD_SIZE: there is no rank 3"),
            ("RANK=one WORLD_SIZE=3", "RANK is `one`"),
            ("RANK=1", "WORLD_SIZE is not"),
            ("PMI_RANK=1", "PMI_SIZE is not"),
        ] {
            assert!(shard(environment).unwrap_err().contains(cause), "{environment}");
        }
    }
}
