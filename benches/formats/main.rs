//! From a file in the operating system's cache to its voxels in host memory, beside each format's own library.
//!
//! Those libraries also write the files, so this benchmark needs `VOXFEED_BENCH_PYTHON`.

use std::{collections::BTreeMap, fs, path::PathBuf, time::Instant};

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::json;
use voxfeed_benches::{Peer, Report, Settings, copy_rate};
use voxfeed_io::{Block, Reader, Volume};

const ROUNDS: usize = 7;

/// A file that the peer has written.
#[derive(Deserialize)]
struct StoredFile {
    path: PathBuf,
    library: String,
    versions: BTreeMap<String, String>,
}

fn main() -> Result<()> {
    let settings = Settings::read()?;
    let Some(python) = &settings.python else {
        println!("skipped: VOXFEED_BENCH_PYTHON is not set");
        return Ok(());
    };
    let arguments =
        [&*settings.folder.to_string_lossy(), if settings.is_tiny { "tiny" } else { "full" }];
    let mut peer = Peer::start(python, include_str!("../peers/formats.py"), &arguments)?;
    let (mut report, rate) = (Report::new("formats", &settings), copy_rate(&settings));
    let (reader, rounds) = (Reader::builder().build()?, if settings.is_tiny { 1 } else { ROUNDS });

    for name in peer.ask::<Vec<String>>(json!({}))?.iter().filter(|name| settings.selects(name)) {
        let StoredFile { path, library, versions } = peer.ask(json!({"write": name}))?;
        report.versions.extend(versions);
        for (part, block) in parts(Volume::open(&path)?.info().bounds()) {
            // Opened anew, it is in none of our caches.
            let read = || Ok::<_, anyhow::Error>(reader.read(&Volume::open(&path)?, block)?);
            let (task, copy) = (
                json!({"read": name, "origin": block.origin, "shape": block.shape}),
                settings.folder.join("voxels"),
            );
            peer.ask::<f64>(json!({"task": task, "save": copy}))?;
            let (ours, theirs) = (read()?, fs::read(&copy)?);
            ensure!(ours == theirs, "{library} disagrees on {name}");

            let (mut our_times, mut their_times) = (Vec::new(), Vec::new());
            for _ in 0..rounds {
                let start = Instant::now();
                drop(read()?);
                our_times.push(1e3 * start.elapsed().as_secs_f64());
                their_times.push(peer.ask(json!({"task": task}))?);
            }
            let times = vec![("voxfeed".into(), our_times), (library.clone(), their_times)];
            report.add(
                &format!("{name}, {part}"),
                json!({"bytes": ours.len()}),
                ours.len() as f64 / rate,
                times,
            );
        }
    }
    report.save(&settings)
}

/// The whole array, and of a volume also a crop that starts off any grid of chunks.
fn parts(whole: Block) -> Vec<(&'static str, Block)> {
    let side = whole.shape[1] / 2;
    let crop =
        Block::new([0, side as i64 / 3, side as i64 + 1, side as i64 + 1], [1, side, side, side]);
    [("whole", whole), ("crop", crop)].into_iter().filter(|(_, it)| it.voxels() > 0).collect()
}
