//! benches/peers/heavy.py.

use std::{fs, path::Path};

use anyhow::Result;
use serde_json::json;
use tempfile::NamedTempFile;
use voxfeed_benches::{Peer, Report};
use voxfeed_ops::Seed;

pub struct Heavy {
    pub library: &'static str,
    peer: Peer,
    file: NamedTempFile,
}

impl Heavy {
    pub fn start(
        python: &Path,
        library: &'static str,
        shape: [usize; 5],
        voxels: &[f32],
        report: &mut Report,
    ) -> Result<Self> {
        let file = NamedTempFile::new()?;
        fs::write(&file, bytemuck::cast_slice(voxels))?;
        let mut peer = Peer::start(python, include_str!("../peers/heavy.py"), &[library])?;
        let versions: Vec<(String, String)> =
            peer.ask(json!({"path": file.path(), "shape": shape}))?;
        report.versions.extend(versions);
        Ok(Self { library, peer, file })
    }

    /// Its result with the knots that voxfeed draws for `seeds`.
    pub fn voxels(&mut self, seeds: &[Seed]) -> Result<Vec<f32>> {
        // The seed of the second step's kernels.
        let keys = Vec::from_iter(seeds.iter().map(|seed| seed.child(1).child(u64::MAX).bits()));
        self.peer.ask::<()>(json!({"keys": keys}))?;
        Ok(bytemuck::pod_collect_to_vec(&fs::read(&self.file)?))
    }

    /// The milliseconds of each of `repeats` runs.
    pub fn time(&mut self, repeats: usize) -> Result<Vec<f64>> {
        self.peer.ask(json!({"time": repeats}))
    }
}
