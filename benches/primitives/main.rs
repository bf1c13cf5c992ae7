//! Scans, compaction, components and marching cubes, beside the libraries that users have for them.

mod lists;
mod volumes;

use anyhow::Result;
use voxfeed_benches::{Contest, Settings};

type Workload = fn(&mut Contest) -> Result<()>;

fn main() -> Result<()> {
    let settings = Settings::read()?;
    let workloads: [(_, Workload); 5] = [
        ("scan", lists::scans),
        ("compaction", lists::compactions),
        ("components", volumes::components),
        ("sparse", volumes::sparse_components),
        ("mesh", volumes::marching_cubes),
    ];
    let mut contest = Contest::new(&settings, include_str!("../peers/primitives.py"))?;
    for (name, run) in workloads {
        if settings.selects(name) {
            contest.begin(name);
            run(&mut contest)?;
            contest.report.save(&settings)?;
        }
    }
    Ok(())
}
