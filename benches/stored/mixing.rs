//! How much the crops of a batch have in common, with and without locality.

use anyhow::Result;
use itertools::Itertools;
use voxfeed::{Volume, burn_device, prelude::*};
use voxfeed_benches::{Report, Settings};

use crate::ours::Setup;

/// Notes the share of a crop's voxels that the most similar other crop of its batch has too.
pub fn measure(
    volume: &Volume,
    side: usize,
    settings: &Settings,
    report: &mut Report,
) -> Result<()> {
    let common = |a: &Place, b: &Place| -> f64 {
        let along =
            |axis: usize| 1.0 - a.origin[axis].abs_diff(b.origin[axis]) as f64 / side as f64;
        (0..3).map(|axis| along(axis).max(0.0)).product()
    };
    let samples = if settings.is_tiny { 32 } else { 2048 };
    for (batch_size, locality) in [8, 32].into_iter().cartesian_product([1, 8, 16]) {
        let setup = Setup { locality, ..Setup::default_for(samples) };
        let builder = setup.builder(Case::new("ct", volume.clone()), side)?.batch_size(batch_size);
        let mut shared = 0.0;
        for batch in builder.build(&burn_device(&settings.device))?.iter() {
            let batch = batch?;
            for (number, place) in batch.data().iter().enumerate() {
                let others = batch.data().iter().enumerate().filter(|other| other.0 != number);
                shared += others.map(|(_, other)| common(place, other)).fold(0.0, f64::max);
            }
        }
        let name = format!("batches of {batch_size}, locality {locality}, voxels in common, %");
        report.note(name, 100.0 * shared / samples as f64);
    }
    Ok(())
}
