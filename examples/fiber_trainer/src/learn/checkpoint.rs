//! A run in one zip archive, which is replaced whole or not at all.

use std::{
    fs::File,
    io::{Cursor, Read, Seek, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use burn::prelude::Device;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use voxfeed::{ProcessGroup, Seed};
use zip::{CompressionMethod, ZipArchive, ZipWriter, write::SimpleFileOptions};

use super::{Learner, metrics::Metrics};
use crate::{
    compass::Compass,
    preset::{Preset, PresetName},
    save::save,
    scan::Sources,
};

pub const FILE_NAME: &str = "checkpoint.zip";
const VERSION: u32 = 1;
const RUN: &str = "run.json";
const METRICS: &str = "metrics.csv";
const RECORDS: [&str; 4] = ["model.bpk", "ema.bpk", "moment_1.bpk", "moment_2.bpk"];

/// What a resumed run must share with the saved one, besides its data.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    pub preset: PresetName,
    /// `None` if headings come from the annotation.
    pub compass: Option<Compass>,
    pub batch_size: usize,
    pub accumulate: u32,
    pub seed: u64,
    pub level: Option<usize>,
}

#[derive(Serialize, Deserialize)]
pub struct Run {
    version: u32,
    pub settings: Settings,
    /// How many steps it is to take.
    pub steps: u32,
    /// How many ranks took its latest step.
    #[serde(default = "one")]
    pub ranks: u32,
    pub sources: Sources,
    /// The ids of the fibers that it trains on.
    pub trained_on: Vec<u64>,
    pub loader: Option<voxfeed::State>,
}

impl Run {
    pub fn new(settings: Settings, steps: u32, sources: Sources, trained_on: Vec<u64>) -> Self {
        Self { version: VERSION, settings, steps, ranks: 1, sources, trained_on, loader: None }
    }

    pub fn batches_per_step(&self) -> u64 {
        u64::from(self.ranks) * u64::from(self.settings.accumulate)
    }
}

fn one() -> u32 {
    1
}

pub struct Checkpoint {
    pub run: Run,
    pub learner: Learner,
    /// A row for each step so far.
    pub metrics: Metrics,
}

impl Checkpoint {
    /// Before the first step.
    pub fn new(run: Run, device: &Device) -> Self {
        let Settings { preset, batch_size, seed, .. } = run.settings;
        let preset = Preset { batch_size, ..Preset::named(preset) };
        Self {
            run,
            learner: Learner::new(&preset, Seed::new(seed), device),
            metrics: Metrics::default(),
        }
    }

    /// `path` is the file, or its folder.
    pub fn load(path: &Path, device: &Device) -> Result<Self> {
        let path: PathBuf = if path.is_dir() { path.join(FILE_NAME) } else { path.into() };
        let read = || Self::read(File::open(&path)?, device);
        read().with_context(|| format!("{}: cannot read the checkpoint", path.display()))
    }

    /// The checkpoint that rank 0 gets from `first`. The other ranks need not see its folder.
    pub fn broadcast(
        first: impl FnOnce() -> Result<Self>,
        group: &ProcessGroup,
        device: &Device,
    ) -> Result<Self> {
        if group.shard().world() == 1 {
            return first();
        }
        let bytes = if group.is_first() { first()?.to_bytes()? } else { Vec::new() };
        Self::read(Cursor::new(group.broadcast_bytes(bytes)?), device)
    }

    fn read(archive: impl Read + Seek, device: &Device) -> Result<Self> {
        let mut archive = ZipArchive::new(archive)?;
        let mut member = |name: &str| {
            let mut bytes = Vec::new();
            archive
                .by_name(name)
                .and_then(|mut it| Ok(it.read_to_end(&mut bytes)?))
                .context(name.to_owned())?;
            anyhow::Ok(bytes)
        };
        let run: Value = serde_json::from_slice(&member(RUN)?)?;
        ensure!(
            run["version"] == VERSION,
            "it has version {}, and this program knows {VERSION}",
            run["version"]
        );

        let mut this = Self::new(serde_json::from_value(run)?, device);
        this.metrics = Metrics::from_csv(&member(METRICS)?)?;
        let state = &mut this.learner.state;
        state.step = this.metrics.steps();
        let [first, second] = &mut state.moments;
        for (name, weights) in
            RECORDS.into_iter().zip([&mut state.weights, &mut state.average, first, second])
        {
            *weights = weights.like(member(name)?).context(name)?;
        }
        Ok(this)
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        save(&folder.join(FILE_NAME), &self.to_bytes()?)
    }

    fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
        let mut add = |name: &str, bytes: &[u8]| {
            archive.start_file(
                name,
                SimpleFileOptions::default().compression_method(CompressionMethod::Stored),
            )?;
            anyhow::Ok(archive.write_all(bytes)?)
        };
        add(RUN, &serde_json::to_vec(&self.run)?)?;
        add(METRICS, &self.metrics.to_csv()?)?;
        let state = &self.learner.state;
        let [first, second] = &state.moments;
        for (name, weights) in
            RECORDS.into_iter().zip([&state.weights, &state.average, first, second])
        {
            add(name, &weights.to_bytes()?)?;
        }
        Ok(archive.finish()?.into_inner())
    }
}
