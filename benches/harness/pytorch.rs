use std::{fs, path::Path};

use anyhow::Result;
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::{Peer, Report};

/// PyTorch's `DataLoader` over TensorStore, which gives z-scored random crops on the GPU.
pub struct PyTorchLoader(Peer);

impl PyTorchLoader {
    /// Starts its workers, and runs one epoch. `settings` has the volume's `path`, a crop's `side`, the
    /// samples of a `batch`, the `batches` of an epoch, the `workers`, and the bytes of each one's `cache`.
    pub fn start(python: &Path, settings: Value, report: &mut Report) -> Result<Self> {
        let mut peer = Peer::start(python, include_str!("../peers/loader.py"), &[])?;
        report.versions.extend(peer.ask::<Vec<(String, String)>>(settings)?);
        Ok(Self(peer))
    }

    /// Times an epoch, from its first batch to its last.
    pub fn ms_per_batch(&mut self) -> Result<f64> {
        self.0.ask(json!({"time": true}))
    }

    /// The z-scored crop at `origin`.
    pub fn crop(&mut self, origin: [i64; 3]) -> Result<Vec<f32>> {
        let file = NamedTempFile::new()?;
        self.0.ask::<()>(json!({"save": origin, "path": file.path()}))?;
        Ok(bytemuck::pod_collect_to_vec(&fs::read(file)?))
    }
}
