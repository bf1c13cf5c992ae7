//! How busy a loader keeps the link to a distant server.

use std::{ops::Range, time::Duration};

use anyhow::{Context, Result};
use itertools::Itertools;
use voxfeed::Volume;
use voxfeed_benches::{Form, Link, Report, Scan, Server, Settings, Traffic};

use crate::ours::Setup;

const LATENCY: Duration = Duration::from_millis(30);
const MEGABYTES_PER_SECOND: [f64; 2] = [125.0, 500.0];

pub fn measure(settings: &Settings, report: &mut Report) -> Result<()> {
    let (mut scan, samples) =
        if settings.is_tiny { (Scan::new([2; 3], 16), 16) } else { (Scan::new([8; 3], 128), 2000) };
    let forms = [Form::Zstd, Form::Shards, Form::Gzip];
    let paths = scan.paths_in(&settings.folder, &forms)?;
    for ((form, path), rate) in forms.iter().zip(paths).cartesian_product(MEGABYTES_PER_SECOND) {
        let link = Link { latency: LATENCY, bytes_per_second: rate * 1e6 };
        let server = Server::start(path, link)?;
        let volume = Volume::open(&server.url)?;
        let take = || std::mem::take(&mut *server.traffic.lock().expect("no one panics with it"));
        take();
        Setup::default_for(samples).time(&volume, scan.side, &settings.device, 0)?;

        let Traffic { span, bytes, requests } = take();
        let Range { start, end } = span.context("nothing was fetched")?;
        let busy = bytes as f64 / link.bytes_per_second / (end - start).as_secs_f64();
        let distinct: u64 = requests.into_values().map(covered).sum();
        let name = format!("{} at {rate} MB/s", form.name());
        report.note(format!("{name}, link busy, %"), 100.0 * busy);
        report.note(format!("{name}, bytes fetched again"), (bytes - distinct) as f64);
    }
    Ok(())
}

/// How many bytes lie in any of `ranges`.
fn covered(ranges: Vec<Range<u64>>) -> u64 {
    let join = |a: Range<u64>, b: Range<u64>| match b.start <= a.end {
        true => Ok(a.start..a.end.max(b.end)),
        false => Err((a, b)),
    };
    ranges.into_iter().sorted_by_key(|it| it.start).coalesce(join).map(|it| it.end - it.start).sum()
}
