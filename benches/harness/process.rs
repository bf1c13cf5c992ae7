use std::fs;

use anyhow::{Context, Result};

/// What this process holds, as Linux reports it.
#[derive(Clone, Copy, Debug)]
pub struct Holdings {
    /// Its resident memory in MiB, without the program's code, which the system may drop at any time.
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
        let mib = |field: &str| -> Result<f64> {
            let line = status.lines().find_map(|it| it.strip_prefix(field)).context("no field")?;
            Ok(line.trim_end_matches("kB").trim().parse::<f64>()? / 1024.0)
        };
        Ok(Self {
            mib: mib("RssAnon:")? + mib("RssShmem:")?,
            threads: fs::read_dir("/proc/self/task")?.count(),
            files: fs::read_dir("/proc/self/fd")?.count(),
        })
    }
}
