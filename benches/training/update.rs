//! PyTorch's whole update of the fiber trainer's model. The trainer times its own.

use anyhow::Result;
use serde_json::json;

use crate::bench::{Bench, PEAK_FLOPS_PER_MS, Wait, is_small};

const TARGET_MS: f64 = 15.0;
/// Of the `full` preset: 32 crops, each 4.47 GFLOP forward and twice that backward, less the first
/// layer's 0.34 for an input gradient that nothing needs.
const FLOPS: f64 = 32.0 * (3.0 * 4.47e9 - 0.34e9);

pub fn measure(bench: &mut Bench) -> Result<()> {
    if bench.has_peer() {
        let (preset, flops) =
            if is_small(bench.settings) { ("tiny", 0.0) } else { ("full", FLOPS) };
        let task = json!({"task": "update", "preset": preset});
        bench.prepare(task.clone())?;
        let times = bench.time(&mut [], Wait::EachRun)?;
        bench.report.add("update", task, flops / PEAK_FLOPS_PER_MS, times);
    }
    bench.report.note("update: the target, ms", TARGET_MS);
    println!(
        "update: voxfeed's is the row \"model alone\" of `fiber_trainer bench --pipelines cuda`"
    );
    Ok(())
}
