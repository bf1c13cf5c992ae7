//! The recipe on a batch that is already on the device.

use std::time::Instant;

use anyhow::{Result, ensure};
use rand::RngExt;
use serde_json::json;
use voxfeed_benches::{Report, Settings};
use voxfeed_kernels::pointwise::Expression;
use voxfeed_ops::{Arrays, Image, Role, Seed, pipeline::Pipeline};

use crate::peer::Heavy;

const ROUNDS: usize = 5;
/// Both sides compute in `f32`, so each may use up the recipe's tolerance.
const TOLERANCE: f32 = 2.0 * 6e-5;

pub struct Batch<'a> {
    settings: &'a Settings,
    pipeline: &'a Pipeline,
    voxels: Vec<f32>,
    image: Image,
    /// In a round.
    repeats: usize,
}

impl<'a> Batch<'a> {
    pub fn new(
        settings: &'a Settings,
        pipeline: &'a Pipeline,
        samples: usize,
        side: usize,
    ) -> Result<Self> {
        let voxels: Vec<f32> =
            Seed::new(0).rng().random_iter().take(samples * side.pow(3)).collect();
        let image = Image::upload(&settings.device, &[samples, 1, side, side, side], &voxels)?;
        let repeats = if settings.device.cuda_index().is_some() { 40 } else { 4 };
        Ok(Self { settings, pipeline, voxels, image, repeats })
    }

    /// Adds the whole recipe's times to `report`, and returns a report of each launch's.
    pub fn compare(&self, name: &str, report: &mut Report) -> Result<Report> {
        let mut peer = self.checked_peer(report)?;
        self.time(0)?;
        let (mut ours, mut theirs) = (Vec::new(), Vec::new());
        for round in 1..=ROUNDS {
            ours.extend(self.time(round)?);
            if let Some(peer) = &mut peer {
                theirs.extend(peer.time(self.repeats.div_ceil(8))?);
            }
        }

        let (launches, floor_ms) = self.profile()?;
        let mut times = vec![("voxfeed".into(), ours)];
        times.extend(peer.map(|peer| (peer.library.into(), theirs)));
        report.add(name, json!({"shape": self.image.shape()}), floor_ms, times);
        Ok(launches)
    }

    fn arrays(&self) -> Arrays {
        Arrays::default().with("image", Role::Image, self.image.clone())
    }

    fn seeds(&self, number: usize) -> Vec<Seed> {
        let samples = 0..self.image.shape()[0] as u64;
        samples.map(|sample| Seed::new(number as u64).child(sample)).collect()
    }

    fn checked_peer(&self, report: &mut Report) -> Result<Option<Heavy>> {
        let Some(python) = &self.settings.python else { return Ok(None) };
        let library = if self.settings.device.cuda_index().is_some() { "CuPy" } else { "SciPy" };
        let mut peer =
            Heavy::start(python, library, self.image.array().shape(), &self.voxels, report)?;
        let seeds = self.seeds(0);
        let ours = self
            .pipeline
            .plan(&seeds)?
            .apply_to(self.image.clone(), Role::Image)?
            .to_vec::<f32>()?;
        let theirs = peer.voxels(&seeds)?;
        let errors = ours.iter().zip(&theirs).map(|(ours, theirs)| (ours - theirs).abs());
        let error = errors.max_by(f32::total_cmp).unwrap_or(f32::NAN);
        ensure!(ours.len() == theirs.len() && error <= TOLERANCE, "{library} is off by {error}");
        Ok(Some(peer))
    }

    /// From the seeds until the device has finished, so with drawing, fusing and launching.
    fn time(&self, round: usize) -> Result<Vec<f64>> {
        let time = |repeat| {
            let start = Instant::now();
            self.pipeline.apply(self.arrays(), &self.seeds(round * self.repeats + repeat))?;
            Ok(1e3 * start.elapsed().as_secs_f64())
        };
        (0..self.repeats).map(time).collect()
    }

    /// Each launch beside its floor, and the sum of the floors.
    fn profile(&self) -> Result<(Report, f64)> {
        let program = self.pipeline.plan(&self.seeds(0))?.compile(&self.arrays())?;
        let profile = |_| program.profile([self.image.clone()], self.repeats as u32);
        let rounds = (0..ROUNDS).map(profile).collect::<Result<Vec<_>, _>>()?;
        let (bytes_per_ms, mut report) =
            (self.copy_rate()?, Report::new("launches", self.settings));
        report.note("drawing and fusing, ms", self.planning_ms()?);
        let mut total = 0.0;
        for (number, launch) in program.launches().iter().enumerate() {
            let times = rounds.iter().map(|round| 1e3 * round[number].as_secs_f64()).collect();
            let name = format!("{}: {}", launch.what, launch.steps.join(", "));
            let floor_ms = launch.bytes as f64 / bytes_per_ms;
            report.add(
                &name,
                json!({"bytes": launch.bytes}),
                floor_ms,
                vec![("voxfeed".into(), times)],
            );
            total += floor_ms;
        }
        Ok((report, total))
    }

    /// The host's work before the first launch.
    fn planning_ms(&self) -> Result<f64> {
        let start = Instant::now();
        for repeat in 0..self.repeats {
            self.pipeline.plan(&self.seeds(repeat))?.compile(&self.arrays())?;
        }
        Ok(1e3 * start.elapsed().as_secs_f64() / self.repeats as f64)
    }

    /// The bytes that a plain copy of the batch reads and writes in a millisecond.
    fn copy_rate(&self) -> Result<f64> {
        let mut fastest = f64::INFINITY;
        for _ in 0..ROUNDS {
            let start = Instant::now();
            (0..self.repeats)
                .try_for_each(|_| Expression::of(self.image.array()).store().map(drop))?;
            self.image.wait()?;
            fastest = fastest.min(1e3 * start.elapsed().as_secs_f64() / self.repeats as f64);
        }
        Ok(2.0 * size_of_val(&self.voxels[..]) as f64 / fastest)
    }
}
