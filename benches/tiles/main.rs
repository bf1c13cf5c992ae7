//! Prediction and filters over whole volumes, from Zarr to Zarr.

mod filters;
mod memory;
mod prediction;

use std::{
    fs,
    path::Path,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use voxfeed::Volume;
use voxfeed_benches::{Form, Report, Scan, Settings};
use walkdir::WalkDir;

fn main() -> Result<()> {
    let settings = Settings::read()?;
    let mut report = Report::new("tiles", &settings);
    if settings.selects("prediction") {
        prediction::measure(&settings, &mut report)?;
    }
    filters::measure(&settings, &mut report)?;
    if settings.selects("memory") {
        memory::measure(&settings, &mut report)?;
    }
    report.save(&settings)
}

/// A scan of so many zstd `chunks` of 128³, or in a tiny run of 8³.
fn scan(chunks: [usize; 3], settings: &Settings) -> Result<Volume> {
    let mut scan = Scan::new(chunks, if settings.is_tiny { 8 } else { 128 });
    Ok(Volume::open(&scan.paths_in(&settings.folder, &[Form::Zstd])?[0])?)
}

/// The milliseconds that `write` takes for an output in a folder of its own.
fn time(settings: &Settings, write: impl FnOnce(&Path) -> Result<()>) -> Result<f64> {
    let folder = tempfile::tempdir_in(&settings.folder)?;
    let started = Instant::now();
    write(&folder.path().join("out.zarr"))?;
    Ok(1e3 * started.elapsed().as_secs_f64())
}

/// Runs `write`, and empties each shard once it is on the disk. So the output may be larger than the disk.
fn discarding<T>(output: &Path, write: impl FnOnce() -> T) -> T {
    let (running, ended) = mpsc::channel::<()>();
    let empty = |file: walkdir::DirEntry| {
        if file.path().iter().any(|part| part == "c")
            && file.metadata().is_ok_and(|it| it.is_file() && it.len() > 0)
        {
            // The run renames its files at the end.
            let _ = fs::File::options().write(true).truncate(true).open(file.path());
        }
    };
    thread::scope(|scope| {
        scope.spawn(move || {
            while ended.recv_timeout(Duration::from_millis(200)) == Err(RecvTimeoutError::Timeout) {
                WalkDir::new(output.with_file_name("")).into_iter().flatten().for_each(empty);
            }
        });
        let written = write();
        drop(running);
        written
    })
}
