//! The tasks of benches/peers/ct_collection.

use std::{collections::BTreeMap, fs, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::json;
use tempfile::TempDir;
use voxfeed::{burn_device, datasets::Collection, prelude::*};
use voxfeed_benches::Settings;

use crate::{
    process::ask_python,
    results::Results,
    scans::Scans,
    workload::{Outcome, Workload},
};

/// What a peer needs besides warming: to import, start its workers, settle and be timed.
const RESERVE: Duration = Duration::from_secs(70);
const CHECK_LIMIT: Duration = Duration::from_secs(120);
/// The voxel sizes that are checked, as multiples of the case's own. With these no voxel's centre
/// falls halfway between two stored ones, where either label would be right.
const RATIOS: [f64; 2] = [0.89, 1.37];
/// In Hounsfield units. PyTorch's `f32` positions are off by 10⁻⁴ voxels, on edges of 1,000 units.
const TOLERANCE: f64 = 0.5;

#[derive(Deserialize)]
struct Comparison {
    differences: Vec<Difference>,
    versions: BTreeMap<String, String>,
}

#[derive(Debug, Deserialize)]
struct Difference {
    largest_difference: f64,
    share_of_other_ids: f64,
}

/// Times the peer called `name` within `limit`, if it is installed.
pub fn run(
    python: &Path,
    name: &str,
    workload: &Workload,
    limit: Duration,
) -> Result<Option<Outcome>> {
    let warming_limit_s = limit.saturating_sub(RESERVE).as_secs_f64();
    let mut task = json!(Workload { warming_limit_s, ..workload.clone() });
    task["name"] = name.into();
    ask_python(python, &task, limit)
}

/// Compares an enlarged and a shrunk copy of the first case, whose axes are flipped and swapped.
pub fn check(
    python: &Path,
    scans: &Scans,
    settings: &Settings,
    results: &mut Results,
) -> Result<()> {
    let (folder, paths) = (TempDir::new_in(&settings.folder)?, scans.paths(0));
    let stored = Collection::labelled(&paths[0], &paths[1])?[0].clone();
    // The axes that are swapped have one spacing.
    let own = stored.voxel_size().context("the scan has no spacing")?;
    let mut copies = Vec::new();
    for ratio in RATIOS {
        let [z, y, x] = [0, 1, 2].map(|axis| ratio * own[axis]);
        let case = stored.clone().with_spacing([z, y, x])?;
        let shape = case.shape().to_vec();
        let loader = DataLoader::builder(Grid::new(case, &shape, [0; 3])?);
        let batch = loader.build(&burn_device(&settings.device))?.iter().next();
        let batch = batch.context("the grid has no tile")??;
        let [image, label] =
            ["image", "label"].map(|it| folder.path().join(format!("{it}{ratio}")));
        fs::write(&image, batch.tensor::<5>("image")?.into_data().as_bytes())?;
        fs::write(&label, batch.labels::<5>("label")?.into_data().as_bytes())?;
        copies.push(
            json!({"spacing_xyz": [x, y, z], "shape": shape, "image": image, "label": label}),
        );
    }

    let task = json!({"name": "check", "case": paths, "copies": copies});
    let Some(Comparison { differences, versions }) = ask_python(python, &task, CHECK_LIMIT)? else {
        println!("MONAI is not installed");
        return Ok(());
    };
    results.report.versions.extend(versions);
    for (ratio, difference) in RATIOS.into_iter().zip(differences) {
        let name = format!("largest difference from MONAI at {ratio} times the spacing, HU");
        results.report.note(name, difference.largest_difference);
        let agrees =
            difference.largest_difference <= TOLERANCE && difference.share_of_other_ids == 0.0;
        ensure!(agrees, "MONAI disagrees at {ratio} times the spacing: {difference:?}");
    }
    Ok(())
}
