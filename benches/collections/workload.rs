//! What every contender is to do, and what it reports.

use std::{collections::BTreeMap, num::NonZero, path::PathBuf, thread, time::Instant};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use voxfeed::datasets::CollectionStatistics;
use voxfeed_benches::Settings;

use crate::{results::Results, scans::Scans};

/// benches/peers/ct_collection/timing.py has the same fields.
#[derive(Clone, Deserialize, Serialize)]
pub struct Workload {
    pub device: String,
    pub cores: usize,
    /// The paths of each case's image and label.
    pub cases: Vec<[PathBuf; 2]>,
    pub spacing_xyz: [f64; 3],
    pub window: [f64; 2],
    pub mean: f64,
    pub std: f64,
    pub side: usize,
    pub batch: usize,
    pub foreground: f64,
    /// After so many seconds, a contender is timed with the cases that it has seen.
    pub warming_limit_s: f64,
    /// How long batches are thrown away once the cache is warm.
    pub settling_s: f64,
    pub rounds: usize,
    pub round_s: f64,
}

/// Times count from when a contender starts to look at the files.
#[derive(Default, Deserialize, Serialize)]
pub struct Outcome {
    pub first_batch_s: f64,
    pub warm_s: f64,
    /// The cases that were seen by then, which are all unless time ran out.
    pub warm_cases: usize,
    /// The mean time for a batch, in each round.
    pub batch_ms: Vec<f64>,
    /// An update of a model in PyTorch behind the loader, and on a batch that stays on the device.
    pub training_ms: Vec<f64>,
    pub model_ms: Vec<f64>,
    pub versions: BTreeMap<String, String>,
}

impl Workload {
    /// Measures the spacing and the normalisation, which every contender is then given for free.
    pub fn of(scans: &Scans, settings: &Settings, results: &mut Results) -> Result<Self> {
        let start = Instant::now();
        let statistics = CollectionStatistics::of(&scans.open()?, Some("label"), &settings.device)?;
        results.report.note("the collection's statistics, s", start.elapsed().as_secs_f64());
        let spacing = statistics.median_spacing.as_deref().context("the scans have no spacing")?;
        let ct = &statistics.channels[0];
        let percentile = |percent| ct.percentile(percent).context("a percentile is missing");
        let (side, rounds, round_s) = if settings.is_tiny { (16, 2, 0.0) } else { (128, 12, 1.0) };
        Ok(Self {
            device: settings.device.to_string(),
            cores: thread::available_parallelism().map_or(1, NonZero::get),
            cases: (0..scans.count).map(|number| scans.paths(number)).collect(),
            spacing_xyz: [spacing[2], spacing[1], spacing[0]],
            window: [percentile(0.5)?, percentile(99.5)?],
            mean: ct.mean,
            std: ct.std,
            side,
            batch: 2,
            foreground: 1.0 / 3.0,
            warming_limit_s: 60.0,
            settling_s: 3.0 * round_s,
            rounds,
            round_s,
        })
    }
}
