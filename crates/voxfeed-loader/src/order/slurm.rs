//! What Slurm's variables say only indirectly: whether rank 0 has other ranks beside it, and where it runs.

use std::fs;

/// `salloc` may run its shell as a step with this id.
const INTERACTIVE_STEP: &str = "4294967290";

/// What `/proc` says of the process that Slurm started, which is this one or an ancestor.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SlurmTask {
    pub has_terminal: bool,
    /// An interactive shell gives each of its jobs a process group of its own. A script does not.
    pub shares_our_group: bool,
}

impl SlurmTask {
    /// `None` if `pid` does not name a task of Slurm here, as in a container with its own pids.
    pub fn find(pid: &str) -> Option<Self> {
        let (environment, own) =
            (fs::read(format!("/proc/{pid}/environ")).ok()?, format!("SLURM_TASK_PID={pid}"));
        environment.split(|&byte| byte == 0).find(|&variable| variable == own.as_bytes())?;
        let ((group, terminal), (our_group, _)) =
            (group_and_terminal(pid)?, group_and_terminal("self")?);
        Some(Self { has_terminal: terminal != 0, shares_our_group: group == our_group })
    }
}

fn group_and_terminal(pid: &str) -> Option<(i64, i64)> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    // After the program's name come its state, parent, process group, session and terminal.
    let fields = Vec::from_iter(stat.rsplit_once(')')?.1.split_whitespace());
    Some((fields.get(2)?.parse().ok()?, fields.get(4)?.parse().ok()?))
}

/// Whether no other rank runs. A batch script, and a program that is typed into the shell of
/// `srun --pty bash`, both have the variables of rank 0 of several.
pub(crate) fn runs_alone(
    variable: impl Fn(&str) -> Option<String>,
    find_task: impl Fn(&str) -> Option<SlurmTask>,
) -> bool {
    let Some(step) = variable("SLURM_STEP_ID") else { return variable("SLURM_JOB_ID").is_some() };
    if variable("SLURM_PTY_PORT").is_none() {
        return false;
    }
    // An `srun` within the shell inherits that port, but its tasks have no terminal.
    match variable("SLURM_TASK_PID").and_then(|pid| find_task(pid.trim())) {
        Some(task) => task.has_terminal && !task.shares_our_group,
        // The shell is then taken for its job's first step.
        None => ["0", INTERACTIVE_STEP].contains(&step.trim()),
    }
}

/// The first name in a list of hosts such as `rack[1-2]-gpu[07,09-12],spare`.
pub(crate) fn first_host(list: &str) -> String {
    let (mut host, mut rest) = (String::new(), list.trim());
    while let Some((name, ranges)) = rest.split_once('[').filter(|(name, _)| !name.contains(',')) {
        host += name;
        host.extend(ranges.chars().take_while(char::is_ascii_digit));
        rest = ranges.split_once(']').map_or("", |(_, after)| after);
    }
    host.extend(rest.split(',').next());
    host
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_host_of_a_list_keeps_its_zeros() {
        for (list, first) in [
            ("gpu1", "gpu1"),
            ("gpu1,cpu[3-4]", "gpu1"),
            ("gpu[007-010]", "gpu007"),
            ("gpu[3,5-6],cpu[1-2]", "gpu3"),
            ("rack[1-2]-gpu[07,09-12].ib,spare", "rack1-gpu07.ib"),
        ] {
            assert_eq!(first_host(list), first);
        }
    }
}
