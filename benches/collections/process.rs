//! Runs a task in a process of its own, which starts cold, and whose failure harms no other.

use std::{
    env, fs,
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde::{Serialize, de::DeserializeOwned};
use tempfile::TempDir;

/// With this as its first argument, the benchmark does one task.
const TASK_FLAG: &str = "--task";
const PEERS: [(&str, &str); 7] = [
    ("main.py", include_str!("../peers/ct_collection/main.py")),
    ("reference.py", include_str!("../peers/ct_collection/reference.py")),
    ("timing.py", include_str!("../peers/ct_collection/timing.py")),
    ("unet_top.py", include_str!("../peers/ct_collection/unet_top.py")),
    ("with_monai.py", include_str!("../peers/ct_collection/with_monai.py")),
    ("with_nnunet.py", include_str!("../peers/ct_collection/with_nnunet.py")),
    ("with_voxfeed.py", include_str!("../peers/ct_collection/with_voxfeed.py")),
];

/// Gives `task` to benches/peers/ct_collection. There is no answer if a package is missing.
pub fn ask_python<T: DeserializeOwned>(
    python: &Path,
    task: &impl Serialize,
    limit: Duration,
) -> Result<Option<T>> {
    let folder = TempDir::new()?;
    for (name, text) in PEERS {
        fs::write(folder.path().join(name), text)?;
    }
    ask(Command::new(python).arg("-u").arg(folder.path().join("main.py")), task, limit)
}

/// Gives `task` to a copy of this program, which [serves](serve) it with these `variables` set.
pub fn ask_copy<'a, T: DeserializeOwned>(
    task: &impl Serialize,
    variables: impl IntoIterator<Item = (&'a str, &'a Path)>,
    limit: Duration,
) -> Result<T> {
    ask(Command::new(env::current_exe()?).arg(TASK_FLAG).envs(variables), task, limit)
}

/// Does the task that this process was started for, if there is one.
pub fn serve<T: DeserializeOwned, A: Serialize>(work: fn(T) -> Result<A>) -> Option<Result<()>> {
    let [_, flag, task, answer] = Vec::from_iter(env::args_os()).try_into().ok()?;
    (flag == TASK_FLAG).then(|| {
        let result = work(serde_json::from_slice(&fs::read(task)?)?)?;
        Ok(fs::write(answer, serde_json::to_vec(&result)?)?)
    })
}

/// The task and the answer are files, since a worker that outlives its parent keeps a pipe open.
fn ask<T: DeserializeOwned>(
    command: &mut Command,
    task: &impl Serialize,
    limit: Duration,
) -> Result<T> {
    let folder = TempDir::new()?;
    let paths = ["task.json", "answer.json"].map(|name| folder.path().join(name));
    fs::write(&paths[0], serde_json::to_vec(task)?)?;
    let command = command.args(&paths).stdin(Stdio::null()).process_group(0);
    let mut child = command.spawn().with_context(|| format!("cannot start {command:?}"))?;
    let start = Instant::now();
    while child.try_wait()?.is_none() && start.elapsed() < limit {
        thread::sleep(Duration::from_millis(20));
    }
    let is_late = child.try_wait()?.is_none();
    // SAFETY: it takes no pointer, and the group is that of the child and its workers alone.
    unsafe { libc::killpg(child.id().cast_signed(), libc::SIGKILL) };
    let status = child.wait()?;
    ensure!(!is_late, "it did not end within {limit:.0?}");
    ensure!(status.success(), "it ended with {status}");
    Ok(serde_json::from_slice(&fs::read(&paths[1])?)?)
}
