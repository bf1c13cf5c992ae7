//! From a folder of CT scans to nnU-Net's batches on the device, beside MONAI and batchgeneratorsv2.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `VOXFEED_BENCH_CASES` | The number of scans, 200 by default |
//! | `VOXFEED_BENCH_CONTENDERS` | Some of the names in [`OURS`] and [`PEERS`], with commas between them. All by default |
//! | `VOXFEED_BENCH_PEER_SECONDS` | The time for all peers together, 480 by default. A peer that would take longer caches fewer cases |

mod ours;
mod peers;
mod process;
mod results;
mod scans;
mod workload;

use std::{
    env,
    str::FromStr,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use voxfeed_benches::Settings;

use crate::{ours::Caches, results::Results, scans::Scans, workload::Workload};

/// Each has a name and caches, and may find the class indices of an earlier run.
const OURS: [(&str, Caches, bool); 4] = [
    ("large-indexed", Caches::Large, true),
    ("large", Caches::Large, false),
    ("default-indexed", Caches::Default, true),
    ("default", Caches::Default, false),
];
/// These run in Python, and also train a model. `python` is voxfeed's own package. The slowest to warm
/// comes last, and so gets the time that the others leave.
const PEERS: [&str; 4] = ["python", "monai-gpu", "nnunet", "monai-cpu"];

fn main() -> Result<()> {
    if let Some(outcome) = process::serve(ours::work) {
        return outcome;
    }
    let settings = Settings::read()?;
    let chosen = chosen_contenders(&settings)?;
    let (cases, side, slices) = if settings.is_tiny { (3, 48, 24) } else { (200, 512, 120) };
    let cases = variable("VOXFEED_BENCH_CASES", cases)?;
    ensure!(cases > 0, "VOXFEED_BENCH_CASES is 0");
    let peer_time = Duration::from_secs(variable("VOXFEED_BENCH_PEER_SECONDS", 480)?);

    let mut results = Results::new(&settings);
    let scans = Scans::in_folder(&settings.folder, cases, side, slices)?;
    let workload = Workload::of(&scans, &settings, &mut results)?;
    if let Some(python) = &settings.python {
        results.attempt("the check against MONAI", |results| {
            peers::check(python, &scans, &settings, results)
        });
    }

    let mut kept_indices: Option<TempDir> = None;
    for (name, caches, is_indexed) in OURS.into_iter().filter(|it| chosen.contains(&it.0)) {
        results.attempt(name, |results| {
            let indices = match &mut kept_indices {
                _ if !is_indexed => &TempDir::new()?,
                Some(kept) => kept,
                none => none.insert(ours::index_all(&scans, &workload)?),
            };
            let outcome = ours::run(&scans, &workload, caches, indices.path())?;
            results.add(&format!("voxfeed {name}"), &workload, outcome)
        });
    }

    if let Some(python) = &settings.python {
        let peers = Vec::from_iter(PEERS.into_iter().filter(|name| chosen.contains(name)));
        let start = Instant::now();
        for (turn, name) in peers.iter().enumerate() {
            let limit = peer_time.saturating_sub(start.elapsed()) / (peers.len() - turn) as u32;
            results.attempt(name, |results| match peers::run(python, name, &workload, limit)? {
                Some(outcome) => results.add(name, &workload, outcome),
                None => {
                    println!("{name} is not installed");
                    Ok(())
                }
            });
        }
    }
    results.finish()
}

fn chosen_contenders(settings: &Settings) -> Result<Vec<&'static str>> {
    let mut all = Vec::from_iter(OURS.map(|(name, ..)| name).into_iter().chain(PEERS));
    let Ok(names) = env::var("VOXFEED_BENCH_CONTENDERS") else {
        all.retain(|&name| name != "monai-gpu" || settings.device.cuda_index().is_some());
        return Ok(all);
    };
    let find = |name: &str| {
        let known = all.iter().copied().find(|known| *known == name.trim());
        known.with_context(|| format!("VOXFEED_BENCH_CONTENDERS: `{name}` is none of {all:?}"))
    };
    names.split(',').map(find).collect()
}

fn variable<T: FromStr>(name: &str, default: T) -> Result<T> {
    let Ok(text) = env::var(name) else { return Ok(default) };
    text.parse().ok().with_context(|| format!("{name}: `{text}` is not a whole number"))
}
