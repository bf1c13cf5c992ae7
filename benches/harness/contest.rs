//! Times contenders in turn, some of them in a script that uses benches/peers/contest.py.

use std::{collections::BTreeMap, fs, time::Instant};

use anyhow::{Result, ensure};
use bytemuck::Pod;
use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::NamedTempFile;
use voxfeed_io::DataType;
use voxfeed_kernels::pointwise::Expression;
use voxfeed_ops::Image;

use crate::{Peer, Report, Settings};

const ROUNDS: usize = 3;
/// How long a contender runs in a round, unless one run takes longer.
const ROUND_MS: f64 = 60.0;

/// It returns once the device has finished.
pub type Contender<'a> = (&'a str, &'a mut dyn FnMut() -> Result<()>);

/// Compares our work on a device image with that of other libraries.
pub struct Contest<'a> {
    /// The run's.
    pub settings: &'a Settings,
    /// The current table.
    pub report: Report,
    peer: Option<Peer>,
    /// The libraries that have the current task.
    libraries: Vec<String>,
    /// Of a copy on the device, counting what is read and what is written.
    bytes_per_ms: f64,
}

#[derive(Deserialize)]
struct Answer {
    library: Option<String>,
    versions: BTreeMap<String, String>,
}

impl<'a> Contest<'a> {
    /// `script` is the text of the peers' program.
    pub fn new(settings: &'a Settings, script: &str) -> Result<Self> {
        fs::write(settings.folder.join("contest.py"), include_str!("../peers/contest.py"))?;
        let script = format!("import sys; sys.path.append(sys.argv.pop())\n{script}");
        let arguments = [&settings.device.to_string(), &*settings.folder.to_string_lossy()];
        let peer = settings.python.as_ref().map(|python| Peer::start(python, &script, &arguments));
        Ok(Self {
            settings,
            report: Report::new("contest", settings),
            peer: peer.transpose()?,
            libraries: Vec::new(),
            bytes_per_ms: device_copy_rate(settings)?,
        })
    }

    /// Starts a report with a table of its own.
    pub fn begin(&mut self, name: &'static str) {
        self.report = Report::new(name, self.settings);
    }

    /// Gives the peer a task on `input`, and fails unless `agrees` accepts its result.
    pub fn check<T: Pod>(
        &mut self,
        mut task: Value,
        input: &Image,
        agrees: impl FnOnce(Vec<T>) -> Result<bool>,
    ) -> Result<()> {
        let Some(peer) = &mut self.peer else { return Ok(()) };
        let file = NamedTempFile::new_in(&self.settings.folder)?;
        fs::write(&file, &input.download()?[..])?;
        task["path"] = json!(file.path());
        task["dtype"] = json!(input.data_type().name());
        task["shape"] = json!(input.shape());
        let Answer { library, versions } = peer.ask(task.clone())?;
        self.report.versions.extend(versions);
        if let Some(library) = &library {
            let theirs = bytemuck::pod_collect_to_vec(&fs::read(&file)?);
            ensure!(agrees(theirs)?, "{library} disagrees on {task}");
        }
        self.libraries.extend(library);
        Ok(())
    }

    /// Times `ours` and the peer's task. `bytes` is the least that must be read and written.
    pub fn compare(&mut self, name: &str, bytes: usize, ours: &mut [Contender]) -> Result<()> {
        let mut times: Vec<(String, Vec<f64>)> = Vec::new();
        let mut repeats = Vec::new();
        for (name, run) in ours.iter_mut() {
            let warm = time(run, 2)?[1];
            repeats.push(if self.settings.is_tiny { 1 } else { (ROUND_MS / warm).ceil() as usize });
            times.push((name.to_string(), Vec::new()));
        }
        times.extend(self.libraries.drain(..).map(|library| (library, Vec::new())));
        for _ in 0..ROUNDS {
            for (number, (_, run)) in ours.iter_mut().enumerate() {
                times[number].1.extend(time(run, repeats[number])?);
            }
            for (library, theirs) in &mut times[ours.len()..] {
                let peer = self.peer.as_mut().expect("it has named the library");
                let milliseconds = if self.settings.is_tiny { 0.0 } else { ROUND_MS };
                theirs.extend(peer.ask::<Vec<f64>>(json!({"time": library, "for": milliseconds}))?);
            }
        }
        self.report.add(name, json!({"bytes": bytes}), bytes as f64 / self.bytes_per_ms, times);
        Ok(())
    }
}

/// The bytes per millisecond of a copy on the device, counting what is read and what is written.
pub fn device_copy_rate(settings: &Settings) -> Result<f64> {
    let len = if settings.is_tiny { 1 << 10 } else { 1 << 27 };
    let ones = Image::upload(&settings.device, &[1, 1, 1, len], &vec![1f32; len])?;
    let mut copy = || {
        let copy = Expression::of(ones.array()).store()?;
        Ok(cubecl::future::block_on(copy.client().sync())?)
    };
    let fastest = time(&mut copy, 10)?.into_iter().fold(f64::INFINITY, f64::min);
    Ok((2 * len * DataType::F32.size()) as f64 / fastest)
}

fn time(run: &mut dyn FnMut() -> Result<()>, repeats: usize) -> Result<Vec<f64>> {
    let once = |_| {
        let start = Instant::now();
        run()?;
        Ok(1e3 * start.elapsed().as_secs_f64())
    };
    (0..repeats).map(once).collect()
}
