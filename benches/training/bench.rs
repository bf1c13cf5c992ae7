//! What the groups share: the peer, the comparison of results, and timing in turn.

use std::{collections::BTreeMap, fs, ops::Range, time::Instant};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;
use voxfeed_benches::{Peer, Report, Settings};

use crate::noise::Noise;

/// The dense bf16 rate of an H100 or H200 SXM, from NVIDIA's data sheets.
pub const PEAK_TFLOPS: f64 = 989.0;
pub const PEAK_FLOPS_PER_MS: f64 = 1e9 * PEAK_TFLOPS;

const ROUNDS: usize = 3;
/// How long a contender runs in a round, unless one sample takes longer.
const ROUND_MS: f64 = 15.0;
/// A model's round has at least so many samples.
const MODEL_SAMPLES: usize = 5;
/// A layer's launches between two waits take about this long.
const BURST_MS: f64 = 5.0;

/// A name, and what runs the work so many times and then waits for the device.
pub type Contender<'a> = (&'a str, &'a mut dyn FnMut(usize) -> Result<()>);
/// Each contender's milliseconds for one run.
pub type Times = Vec<(String, Vec<f64>)>;

/// How often a contender waits for the device.
#[derive(Clone, Copy)]
pub enum Wait {
    /// After each run, as a training step does.
    EachRun,
    /// After many runs, so that the wait's own time does not count.
    EachBurst,
}

pub struct Bench<'a> {
    pub settings: &'a Settings,
    /// The current group's.
    pub report: Report,
    /// The workloads whose results differ from PyTorch's. They are timed, and fail the run at its end.
    pub disagreements: Vec<String>,
    /// For inputs, gradients and weights.
    pub noise: [Noise; 3],
    peer: Option<Peer>,
    versions: BTreeMap<String, String>,
    /// The peer's ways to do its current task.
    rivals: Vec<String>,
    /// Holds the files that the peer reads and writes.
    folder: TempDir,
}

/// One of the peer's ways to do a task.
#[derive(Deserialize)]
struct Rival {
    name: String,
    first_ms: f64,
}

impl<'a> Bench<'a> {
    pub fn new(settings: &'a Settings) -> Result<Self> {
        let mut bench = Self {
            settings,
            report: Report::new("training", settings),
            disagreements: Vec::new(),
            noise: Noise::three(),
            peer: None,
            versions: BTreeMap::new(),
            rivals: Vec::new(),
            folder: tempfile::tempdir_in(&settings.folder)?,
        };
        let Some(python) = &settings.python else { return Ok(bench) };
        for (name, noise) in ["input", "gradient", "weights"].into_iter().zip(&bench.noise) {
            bench.share(name, noise.period())?;
        }
        let arguments = [&settings.device.to_string(), &*bench.folder.path().to_string_lossy()];
        let mut peer = Peer::start(python, include_str!("../peers/training.py"), &arguments)?;
        match peer.ask(json!({}))? {
            Some(versions) => (bench.peer, bench.versions) = (Some(peer), versions),
            None => eprintln!("{} has no PyTorch, so voxfeed runs alone.", python.display()),
        }
        Ok(bench)
    }

    pub fn is_on_gpu(&self) -> bool {
        self.settings.device.cuda_index().is_some()
    }

    pub fn has_peer(&self) -> bool {
        self.peer.is_some()
    }

    /// Writes `values` where the peer finds them as `name`.
    pub fn share(&self, name: &str, values: &[f32]) -> Result<()> {
        Ok(fs::write(self.folder.path().join(name), bytemuck::cast_slice(values))?)
    }

    /// Has the peer set up `task` and run it once. Gives each rival's name, and that run's milliseconds.
    pub fn prepare(&mut self, task: Value) -> Result<Vec<(String, f64)>> {
        let rivals: Vec<Rival> = self.peer.as_mut().context("there is no peer")?.ask(task)?;
        self.rivals = rivals.iter().map(|rival| rival.name.clone()).collect();
        Ok(rivals.into_iter().map(|rival| (rival.name, rival.first_ms)).collect())
    }

    /// The largest ‖ours − theirs‖ / ‖theirs‖ over the rivals' results for the prepared task.
    pub fn compare(&mut self, workload: &str, ours: &[f32], tolerance: f64) -> Result<f64> {
        self.compare_part(workload, ours, 0..ours.len(), tolerance)
    }

    /// Like [`compare`](Self::compare), for the values in `part` alone.
    pub fn compare_part(
        &mut self,
        workload: &str,
        ours: &[f32],
        part: Range<usize>,
        tolerance: f64,
    ) -> Result<f64> {
        let of_rival = |rival: &String| {
            let bytes = fs::read(self.folder.path().join(rival))?;
            let len = bytes.len() / size_of::<f32>();
            ensure!(len == ours.len(), "PyTorch gives {len} values, not {}", ours.len());
            let theirs = &bytes[part.start * size_of::<f32>()..part.end * size_of::<f32>()];
            Ok(difference(&ours[part.clone()], &bytemuck::pod_collect_to_vec(theirs)))
        };
        let differences: Vec<_> = self.rivals.iter().map(of_rival).try_collect()?;
        if !differences.iter().all(|&difference| difference < tolerance) {
            self.disagreements.push(format!("{workload}, by {differences:.4?}"));
        }
        Ok(differences.into_iter().max_by(f64::total_cmp).unwrap_or(f64::NAN))
    }

    /// Times `ours` and the prepared task in turn. All have had their first run.
    pub fn time(&mut self, ours: &mut [Contender], wait: Wait) -> Result<Times> {
        let (rivals, is_small) = (std::mem::take(&mut self.rivals), is_small(self.settings));
        let names = ours.iter().map(|(name, _)| name.to_string()).chain(rivals.clone());
        let mut times: Times = names.map(|name| (name, Vec::new())).collect();
        let mut sample = |contender: usize, runs: usize| -> Result<f64> {
            let total = match ours.get_mut(contender) {
                Some((_, run)) => milliseconds(|| run(runs))?,
                None => {
                    let peer = self.peer.as_mut().expect("it has named the rivals");
                    peer.ask(json!({"time": rivals[contender - ours.len()], "runs": runs}))?
                }
            };
            Ok(total / runs as f64)
        };
        let mut plans = vec![(1, 1); times.len()];
        if !is_small {
            for (contender, plan) in plans.iter_mut().enumerate() {
                let warm = sample(contender, 3)?;
                *plan = match wait {
                    Wait::EachRun => (MODEL_SAMPLES.max((ROUND_MS / warm) as usize), 1),
                    Wait::EachBurst => {
                        ((ROUND_MS / BURST_MS) as usize, (BURST_MS / warm).ceil() as usize)
                    }
                };
            }
        }
        for _ in 0..if is_small { 1 } else { ROUNDS } {
            for (contender, &(samples, runs)) in plans.iter().enumerate() {
                for _ in 0..samples {
                    times[contender].1.push(sample(contender, runs)?);
                }
            }
        }
        Ok(times)
    }

    /// Saves the current group's report.
    pub fn save(&mut self) -> Result<()> {
        self.report.versions.extend(self.versions.clone());
        self.report.save(self.settings)
    }
}

/// Whether the shapes are tiny. The CPU would take hours for the real ones.
pub fn is_small(settings: &Settings) -> bool {
    settings.is_tiny || settings.device.cuda_index().is_none()
}

pub fn milliseconds(run: impl FnOnce() -> Result<()>) -> Result<f64> {
    let start = Instant::now();
    run()?;
    Ok(1e3 * start.elapsed().as_secs_f64())
}

pub fn median(samples: &[f64]) -> f64 {
    samples.iter().copied().sorted_by(f64::total_cmp).nth(samples.len() / 2).unwrap_or(f64::NAN)
}

fn difference(ours: &[f32], theirs: &[f32]) -> f64 {
    let error: f64 = ours.iter().zip(theirs).map(|(a, b)| f64::from(a - b).powi(2)).sum();
    (error / theirs.iter().map(|&it| f64::from(it).powi(2)).sum::<f64>()).sqrt()
}
