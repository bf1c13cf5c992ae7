//! The report, which is saved after each contender so that a later failure loses nothing.

use anyhow::{Result, ensure};
use serde_json::json;
use voxfeed_benches::{Report, Settings, copy_rate};

use crate::workload::{Outcome, Workload};

pub struct Results<'a> {
    /// The versions and the notes. The table is made from `outcomes`.
    pub report: Report,
    settings: &'a Settings,
    outcomes: Vec<(String, Outcome)>,
    failures: Vec<String>,
}

impl<'a> Results<'a> {
    pub fn new(settings: &'a Settings) -> Self {
        let report = Report::new("collections", settings);
        Self { report, settings, outcomes: Vec::new(), failures: Vec::new() }
    }

    /// If `work` fails, the benchmark goes on, and fails at its end.
    pub fn attempt(&mut self, name: &str, work: impl FnOnce(&mut Self) -> Result<()>) {
        println!("\n{name}");
        if let Err(error) = work(self) {
            println!("{name} has failed: {error:#}");
            self.failures.push(name.into());
        }
    }

    pub fn add(&mut self, name: &str, workload: &Workload, outcome: Outcome) -> Result<()> {
        let mut times = outcome.batch_ms.clone();
        times.sort_by(f64::total_cmp);
        let rate = |percent| 1e3 * workload.batch as f64 / times[times.len() * percent / 100];
        println!("first batch: {:.2} s, warm: {:.2} s", outcome.first_batch_s, outcome.warm_s);
        self.report.note(format!("{name}, cases seen when warm"), outcome.warm_cases as f64);
        self.report.note(format!("{name}, samples/s, median"), rate(50));
        self.report.note(format!("{name}, samples/s, p95 of the time"), rate(95));
        self.report.versions.extend(outcome.versions.clone());
        self.outcomes.push((name.into(), outcome));
        self.save(workload)
    }

    fn save(&self, workload: &Workload) -> Result<()> {
        let column = |times: fn(&Outcome) -> Vec<f64>| {
            let all = self.outcomes.iter().map(|(name, outcome)| (name.clone(), times(outcome)));
            Vec::from_iter(all.filter(|(_, times)| !times.is_empty()))
        };
        let Workload { cases, spacing_xyz, side, batch, .. } = workload;
        let configuration = json!({"cases": cases.len(), "spacing_xyz": spacing_xyz});
        // A stored voxel and its label take three bytes.
        let floor_ms = (3 * batch * side.pow(3)) as f64 / copy_rate(self.settings);
        let rows = [
            (format!("{batch} crops of {side}³, warm"), floor_ms, column(|it| it.batch_ms.clone())),
            ("to the first batch".into(), floor_ms, column(|it| vec![1e3 * it.first_batch_s])),
            ("to a warm cache".into(), 0.0, column(|it| vec![1e3 * it.warm_s])),
            ("an update behind the loader".into(), 0.0, column(|it| it.training_ms.clone())),
            ("an update alone".into(), 0.0, column(|it| it.model_ms.clone())),
        ];
        let mut report = self.report.clone();
        for (name, floor_ms, times) in rows.into_iter().filter(|row| !row.2.is_empty()) {
            report.add_quietly(&name, configuration.clone(), floor_ms, times);
        }
        report.save(self.settings)
    }

    pub fn finish(self) -> Result<()> {
        ensure!(self.failures.is_empty(), "these have failed: {}", self.failures.join(", "));
        Ok(())
    }
}
