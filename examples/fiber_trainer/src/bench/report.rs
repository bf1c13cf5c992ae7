//! Times runs, and keeps their figures and their timeline.

use std::{
    num::NonZero,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use burn::tensor::DType;
use serde::Serialize;
use serde_json::{Value, json};
use voxfeed::{Device, Statistics};

use crate::{
    data::{Inputs, Tips},
    save::save_json,
};

/// The batches of a run.
#[derive(Clone, Copy, Serialize)]
pub struct Span {
    pub warm_up: usize,
    pub timed: usize,
}

impl Span {
    pub fn batches(self) -> usize {
        self.warm_up + self.timed
    }
}

/// The contents of bench.json.
#[derive(Serialize)]
pub struct Report {
    version: u32,
    device: String,
    threads: usize,
    volumes: Vec<Value>,
    batch: [usize; 5],
    bytes_per_voxel: usize,
    device_cache_bytes: usize,
    runs: Vec<Run>,
    #[serde(skip)]
    folder: PathBuf,
    /// In the Trace Event Format.
    #[serde(skip)]
    events: Vec<Value>,
}

#[derive(Serialize)]
struct Run {
    name: String,
    batches: Span,
    it_per_second: f64,
    crops_per_second: f64,
    /// Of the crops that are delivered.
    mb_per_second: f64,
    mvox_per_second: f64,
    data_wait_fraction: f64,
    loader_statistics: Option<String>,
    samples_ms: Vec<f32>,
}

impl Report {
    pub fn new(folder: &Path, tips: &Tips, device: &Device) -> Self {
        let describe = |volume: &voxfeed::Volume| {
            let info = volume.info();
            json!({"location": info.location, "shape": info.shape[1..], "dtype": info.data_type.name()})
        };
        println!(
            "{:<38}{:>8}{:>9}{:>8}{:>8}{:>11}",
            "", "it/s", "crops/s", "MB/s", "Mvox/s", "data wait"
        );
        Self {
            version: 1,
            device: device.model(),
            threads: thread::available_parallelism().map_or(1, NonZero::get),
            volumes: tips.volumes().map(describe).collect(),
            batch: tips.preset.shape(tips.preset.batch_size),
            bytes_per_voxel: DType::from(tips.preset.precision).size(),
            device_cache_bytes: super::DEVICE_CACHE_BYTES,
            runs: Vec::new(),
            folder: folder.into(),
            events: Vec::new(),
        }
    }

    /// Gives each batch to `consume`, which returns once the device has finished. Returns batches per second.
    pub fn time(
        &mut self,
        name: &str,
        span: Span,
        mut batches: impl Iterator<Item = Result<Inputs>>,
        mut consume: impl FnMut(Inputs) -> Result<()>,
    ) -> Result<f64> {
        let mut take = |start: Instant| {
            let asked = start.elapsed();
            let inputs = batches.next().context("the loader has ended")??;
            let given = start.elapsed();
            consume(inputs)?;
            Ok([asked, given, start.elapsed()])
        };
        (0..span.warm_up).try_for_each(|_| take(Instant::now()).map(drop))?;
        let start = Instant::now();
        let times = (0..span.timed).map(|_| take(start)).collect::<Result<Vec<_>>>()?;
        let seconds = start.elapsed().as_secs_f64();

        let it_per_second = span.timed as f64 / seconds;
        let mvox_per_second = it_per_second * self.batch.iter().product::<usize>() as f64 / 1e6;
        let waited: Duration = times.iter().map(|[asked, given, _]| *given - *asked).sum();
        let run = Run {
            name: name.into(),
            batches: span,
            it_per_second,
            crops_per_second: it_per_second * self.batch[0] as f64,
            mb_per_second: mvox_per_second * self.bytes_per_voxel as f64,
            mvox_per_second,
            data_wait_fraction: waited.as_secs_f64() / seconds,
            loader_statistics: None,
            samples_ms: times
                .iter()
                .map(|[asked, _, done]| 1e3 * (*done - *asked).as_secs_f32())
                .collect(),
        };
        println!(
            "{name:<38}{it_per_second:>8.2}{:>9.0}{:>8.0}{mvox_per_second:>8.0}{:>10.1}%",
            run.crops_per_second,
            run.mb_per_second,
            100.0 * run.data_wait_fraction
        );
        self.runs.push(run);
        self.add_track(name, &times);
        self.save()?;
        Ok(it_per_second)
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// Says where the last run's loader spent its time.
    pub fn explain(&mut self, statistics: &Statistics) -> Result<()> {
        self.runs.last_mut().expect("a run was timed").loader_statistics =
            Some(statistics.to_string());
        self.save()
    }

    /// Each run starts at 0, so that they can be compared by eye.
    fn add_track(&mut self, name: &str, times: &[[Duration; 3]]) {
        let track = self.runs.len();
        self.events.push(json!({"ph": "M", "name": "thread_name", "pid": 1, "tid": track, "args": {"name": name}}));
        for [asked, given, done] in
            times.iter().map(|times| times.map(|time| time.as_micros() as u64))
        {
            for (name, from, to) in [("wait for data", asked, given), ("step", given, done)] {
                self.events.push(json!({"ph": "X", "name": name, "pid": 1, "tid": track, "ts": from, "dur": to - from}));
            }
        }
    }

    fn save(&self) -> Result<()> {
        save_json(&self.folder.join("bench.json"), self)?;
        save_json(&self.folder.join("timeline.json"), &json!({"traceEvents": self.events}))
    }
}
