//! How many processes of a job share this machine.

use std::env;

use crate::{Shard, order::stated_ranks_on_machine};

/// Where no launcher says, a machine is taken to have as many ranks as a large one has GPUs.
const USUAL_RANKS: usize = 8;

/// A process that takes whole epochs may still be one of several that a launcher has started.
pub(super) fn ranks_on_node(shard: Option<Shard>) -> usize {
    let worlds = shard.into_iter().chain(Shard::from_env()).map(Shard::world);
    from_variables(worlds.max().unwrap_or(1) as usize, |name| env::var(name).ok())
}

fn from_variables(world: usize, variable: impl Fn(&str) -> Option<String>) -> usize {
    // Slurm also tells a batch script of its tasks, although that runs alone.
    stated_ranks_on_machine(variable).map_or(USUAL_RANKS, |ranks| ranks as usize).clamp(1, world)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ranks(world: usize, environment: &[(&str, &str)]) -> usize {
        from_variables(world, |name| Some(environment.iter().find(|it| it.0 == name)?.1.into()))
    }

    #[test]
    fn the_innermost_launcher_says_how_many_ranks_share_a_machine() {
        let slurm = ("SLURM_TASKS_PER_NODE", "3,4(x12)");
        assert_eq!(ranks(51, &[slurm]), 4);
        assert_eq!(ranks(1, &[slurm]), 1);
        assert_eq!(ranks(16, &[slurm, ("LOCAL_WORLD_SIZE", "2")]), 2);
        assert_eq!([1, 2, 64].map(|world| ranks(world, &[])), [1, 2, 8]);
        assert_eq!(ranks(1, &[("LOCAL_WORLD_SIZE", "0")]), 1);
    }
}
