use std::{env, fs, path::PathBuf};

use anyhow::Result;
use tempfile::TempDir;
use voxfeed_ops::Device;

/// A run's settings, from the environment and the command line.
pub struct Settings {
    /// `VOXFEED_TEST_DEVICE`.
    pub device: Device,
    /// `VOXFEED_BENCH_PYTHON`, which has the peers' packages. Without it no peer runs.
    pub python: Option<PathBuf>,
    /// `VOXFEED_BENCH_VOLUME`: the path or URL of the user's own volume.
    pub volume: Option<String>,
    /// `VOXFEED_BENCH_DIR`, which keeps generated volumes and reports. The default is a temporary folder.
    pub folder: PathBuf,
    /// Without `--bench`, as under `cargo test`, each case runs briefly and small.
    pub is_tiny: bool,
    filters: Vec<String>,
    _temporary: TempDir,
}

impl Settings {
    /// Reads the settings.
    pub fn read() -> Result<Self> {
        let temporary = TempDir::new()?;
        let folder =
            env::var_os("VOXFEED_BENCH_DIR").map_or(temporary.path().into(), PathBuf::from);
        fs::create_dir_all(&folder)?;
        Ok(Self {
            device: env::var("VOXFEED_TEST_DEVICE").as_deref().unwrap_or("cpu").parse()?,
            python: env::var_os("VOXFEED_BENCH_PYTHON").map(PathBuf::from),
            volume: env::var("VOXFEED_BENCH_VOLUME").ok(),
            folder,
            is_tiny: !env::args().any(|argument| argument == "--bench"),
            filters: env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect(),
            _temporary: temporary,
        })
    }

    /// Whether the command line names a part of `workload`, or names nothing.
    pub fn selects(&self, workload: &str) -> bool {
        self.filters.is_empty() || self.names(workload)
    }

    /// Whether the command line names a part of `workload`, for one that runs only on request.
    pub fn names(&self, workload: &str) -> bool {
        self.filters.iter().any(|filter| workload.contains(filter))
    }
}
