//! The low level, with its scratch and output at hand.

use anyhow::{Result, ensure};
use cubecl::prelude::Client;
use rand::RngExt;
use serde_json::json;
use voxfeed_benches::Contest;
use voxfeed_kernels::{DeviceArray, Scratch, Selection, Total, histopyramid::HistoPyramid, scan};
use voxfeed_ops::{Image, Seed};

const LENGTHS: [usize; 3] = [1_673_168, 18_590_843, 206_564_920];
/// Clustered elements are selected in runs of this length.
const CLUSTER: usize = 4096;

pub fn scans(contest: &mut Contest) -> Result<()> {
    for len in lengths(contest) {
        let counts = Seed::new(0).rng().random_iter().take(len).map(|it: u8| u32::from(it % 8));
        let input =
            Image::upload(&contest.settings.device, &[1, 1, 1, len], &Vec::from_iter(counts))?;
        let (client, sums) = (input.array().client(), input.array().empty_like()?);
        let mut scratch = Scratch::new(client, scan::scratch_bytes(len))?;
        let mut run = || finish(client, || scan::inclusive(input.array(), &sums, &mut scratch));
        run()?.read()?;
        contest.check(json!({"task": "scan"}), &input, |theirs: Vec<u8>| {
            Ok(theirs == sums.download()?[..])
        })?;
        let name = format!("{:.2} M", len as f64 / 1e6);
        contest.compare(&name, 8 * len, &mut [("voxfeed", &mut || run().map(drop))])?;
    }
    Ok(())
}

pub fn compactions(contest: &mut Contest) -> Result<()> {
    let [small, medium, large] = lengths(contest);
    let spreads = [(32, 1), (32, CLUSTER), (256, 1), (256, CLUSTER)];
    let cases = [(small, spreads[0])].into_iter().chain(spreads.map(|it| (medium, it)));
    for (len, (one_in, run)) in cases.chain([(large, spreads[0]), (large, spreads[3])]) {
        let mut rng = Seed::new(1).rng();
        let mut flags = vec![0u32; len];
        flags.chunks_mut(run).for_each(|run| run.fill(rng.random_ratio(1, one_in).into()));
        let count = flags.iter().sum::<u32>() as usize;
        let input = Image::upload(&contest.settings.device, &[1, 1, 1, len], &flags)?;
        let (values, client) = (input.array(), input.array().client());
        let (scanned, found) =
            (DeviceArray::list(client, count)?, DeviceArray::list(client, count)?);

        let mut scratch = Scratch::new(client, scan::scratch_bytes(len))?;
        let mut by_scan =
            || finish(client, || scan::compact(values, Selection::NonZero, &scanned, &mut scratch));
        let mut scratch = Scratch::new(client, HistoPyramid::selection_scratch_bytes(len))?;
        let mut by_pyramid = || {
            finish(client, || {
                HistoPyramid::of_selection(values, Selection::NonZero, &mut scratch)?
                    .emit(&found, None)
            })
        };
        ensure!(by_scan()?.read()? == count && by_pyramid()?.read()? == count, "a count is wrong");
        ensure!(scanned.download()?[..] == found.download()?[..], "the two compactions differ");
        contest.check(json!({"task": "compaction"}), &input, |theirs: Vec<u8>| {
            Ok(theirs == found.download()?[..])
        })?;

        let (millions, percent) = (len as f64 / 1e6, 100.0 / f64::from(one_in));
        let name = format!(
            "{millions:.2} M, {percent:.2}% {}",
            if run == 1 { "even" } else { "clustered" }
        );
        contest.compare(
            &name,
            4 * (len + count),
            &mut [
                ("scan", &mut || by_scan().map(drop)),
                ("HistoPyramid", &mut || by_pyramid().map(drop)),
            ],
        )?;
    }
    Ok(())
}

fn lengths(contest: &Contest) -> [usize; 3] {
    LENGTHS.map(|len| if contest.settings.is_tiny { len / 2000 } else { len })
}

/// Launches on CubeCL's own thread, where nothing is held back for a batch, and waits.
fn finish(
    client: &Client,
    launch: impl FnOnce() -> voxfeed_kernels::Result<Total> + Send,
) -> Result<Total> {
    let (total, finished) = client.exclusive(|| (launch(), client.sync()))?;
    cubecl::future::block_on(finished)?;
    Ok(total?)
}
