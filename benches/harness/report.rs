use std::{
    collections::BTreeMap, fs, hint::black_box, num::NonZero, process::Command, thread,
    time::Instant,
};

use anyhow::Result;
use rayon::prelude::*;
use serde::Serialize;
use serde_json::{Value, json};

use crate::Settings;

/// A benchmark's raw results, which benches/tables.py turns into a table.
#[derive(Clone, Serialize)]
pub struct Report {
    format: u32,
    benchmark: &'static str,
    device: String,
    hardware: Value,
    /// The version of each library that took part.
    pub versions: BTreeMap<String, String>,
    workloads: Vec<Workload>,
    /// Figures that are not times.
    notes: Vec<(String, f64)>,
}

#[derive(Clone, Serialize)]
struct Workload {
    name: String,
    configuration: Value,
    floor_ms: f64,
    /// Each contender's times, in the order of the table's columns.
    samples_ms: Vec<(String, Vec<f64>)>,
}

impl Report {
    /// A report that has no result yet.
    pub fn new(benchmark: &'static str, settings: &Settings) -> Self {
        let ask = |program: &str, arguments: &[&str]| {
            let output = Command::new(program).args(arguments).output().ok()?;
            Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
        };
        let hardware = json!({
            "cpu": ask("grep", &["-m1", "model name", "/proc/cpuinfo"]),
            "threads": thread::available_parallelism().map_or(1, NonZero::get),
            "gpu": ask("nvidia-smi", &["--query-gpu=name,driver_version", "--format=csv,noheader"]),
        });
        let versions = [("voxfeed".into(), env!("CARGO_PKG_VERSION").into())].into();
        Self {
            format: 1,
            benchmark,
            device: settings.device.to_string(),
            hardware,
            versions,
            workloads: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// Adds a workload's results, and prints their medians.
    pub fn add(
        &mut self,
        name: &str,
        configuration: Value,
        floor_ms: f64,
        samples_ms: Vec<(String, Vec<f64>)>,
    ) {
        for (contender, samples) in &samples_ms {
            let mut samples = samples.clone();
            samples.sort_by(f64::total_cmp);
            println!(
                "{name}: {contender}: {:.3} ms, the median of {}",
                samples[samples.len() / 2],
                samples.len()
            );
        }
        self.add_quietly(name, configuration, floor_ms, samples_ms);
    }

    /// Adds a workload's results.
    pub fn add_quietly(
        &mut self,
        name: &str,
        configuration: Value,
        floor_ms: f64,
        samples_ms: Vec<(String, Vec<f64>)>,
    ) {
        self.workloads.push(Workload { name: name.into(), configuration, floor_ms, samples_ms });
    }

    /// Adds and prints a figure that is not a time.
    pub fn note(&mut self, name: impl Into<String>, value: f64) {
        let name = name.into();
        println!("{name}: {value:.2}");
        self.notes.push((name, value));
    }

    /// Writes `BENCHMARK-DEVICE.json` into the settings' folder.
    pub fn save(&self, settings: &Settings) -> Result<()> {
        let name = format!("{}-{}.json", self.benchmark, self.device.replace(':', ""));
        Ok(fs::write(settings.folder.join(name), serde_json::to_vec(self)?)?)
    }
}

/// The bytes per millisecond that all threads together copy in host memory.
pub fn copy_rate(settings: &Settings) -> f64 {
    const PIECE: usize = 1 << 20;
    let bytes = if settings.is_tiny { PIECE } else { 512 * PIECE };
    let (from, mut to) = (vec![1u8; bytes], vec![2u8; bytes]);
    let mut copy = || {
        let start = Instant::now();
        to.par_chunks_mut(PIECE)
            .zip(from.par_chunks(PIECE))
            .for_each(|(to, from)| to.copy_from_slice(from));
        black_box(&mut to);
        bytes as f64 / (1e3 * start.elapsed().as_secs_f64())
    };
    (0..5).map(|_| copy()).fold(0.0, f64::max)
}
