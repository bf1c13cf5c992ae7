//! `voxfeed stats`: the values, spacings and shapes of a collection.

use std::io::{self, Write};

use anyhow::Result;
use itertools::Itertools;
use voxfeed_loader::datasets::{ChannelStatistics, Collection, CollectionStatistics};
use voxfeed_ops::Device;

use crate::{arguments::Cases, job::Job};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    cases: Cases,
    /// Count only where the labels of a table or a dataset.json are not 0, as --label does for its own
    #[arg(long, conflicts_with = "mask")]
    foreground: bool,
    /// Print one JSON object, which `feed --normalize` can read
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments, device: Option<Device>) -> Result<()> {
    let (cases, device) = (arguments.cases.open()?, device.map_or_else(Device::best, Ok)?);
    let mask = match cases[0].volumes_of(Collection::MASK).next() {
        Some(_) if !arguments.foreground => Some(Collection::MASK),
        _ => (arguments.foreground || arguments.cases.names_labels()).then_some(Collection::LABEL),
    };
    let mut text = String::new();
    Job::run(|job| {
        let statistics =
            CollectionStatistics::with_progress(cases, mask, &device, |done| job.report(done))?;
        text = if arguments.json {
            serde_json::to_string(&statistics)?
        } else {
            table(&statistics, mask)
        };
        Ok(())
    })?;
    Ok(writeln!(io::stdout(), "{text}")?)
}

fn table(statistics: &CollectionStatistics, mask: Option<&str>) -> String {
    let CollectionStatistics { cases, channels, median_spacing, unit, median_shape, .. } =
        statistics;
    let list = |values: &[f64]| values.iter().copied().map(short).join(",");
    let spacing = median_spacing.as_deref().map_or("unknown".into(), list);
    let mut lines = vec![
        format!("cases           {cases}"),
        format!("median_spacing  {spacing} {}", unit.as_deref().unwrap_or_default()),
        format!("median_shape    {}", list(median_shape)),
        format!("within          {}", mask.unwrap_or("all voxels")),
    ];
    let column = |(number, it): (usize, &ChannelStatistics)| {
        let counts = [("channel", number as u64), ("voxels", it.voxels)]
            .map(|(name, count)| (name.to_string(), count.to_string()));
        let values = [("mean", it.mean), ("std", it.std), ("min", it.min), ("max", it.max)];
        let percentiles =
            it.percentiles().map(|(percent, value)| (format!("{percent}%"), short(value)));
        let values = values.map(|(name, value)| (name.to_string(), short(value)));
        counts.into_iter().chain(values).chain(percentiles).collect_vec()
    };
    let columns = channels.iter().enumerate().map(column).collect_vec();
    for (row, (name, _)) in columns[0].iter().enumerate() {
        let cells = columns.iter().map(|column| format!("{:<13}", column[row].1)).join(" ");
        lines.push(format!("{name:<15} {cells}"));
    }
    lines.iter().map(|line| line.trim_end()).join("\n")
}

/// A whole number in full, and any other with the digits of an `f32`.
fn short(value: f64) -> String {
    if value.fract() == 0.0 && value.abs() < 1e16 {
        value.to_string()
    } else {
        format!("{:?}", value as f32)
    }
}
