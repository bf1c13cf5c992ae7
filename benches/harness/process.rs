use std::fs;

use anyhow::{Context, Result};

/// What this process holds, as Linux reports it.
#[derive(Clone, Copy, Debug)]
pub struct Holdings {
    /// Its resident memory, in MiB.
    pub mib: f64,
    /// Its threads.
    pub threads: usize,
    /// Its open file handles.
    pub files: usize,
}

impl Holdings {
    /// Measures them.
    pub fn now() -> Result<Self> {
        let status = fs::read_to_string("/proc/self/status")?;
        let line = status.lines().find_map(|it| it.strip_prefix("VmRSS:")).context("no VmRSS")?;
        Ok(Self {
            mib: line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0,
            threads: fs::read_dir("/proc/self/task")?.count(),
            files: fs::read_dir("/proc/self/fd")?.count(),
        })
    }
}
