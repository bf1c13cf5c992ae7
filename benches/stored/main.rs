//! Random z-scored crops from one scan in five stored forms, beside PyTorch's loader.

mod link;
mod mixing;
mod model;
mod ours;

use std::{num::NonZero, path::Path, thread};

use anyhow::{Result, ensure};
use itertools::{iproduct, izip};
use serde_json::json;
use voxfeed::Volume;
use voxfeed_benches::{Form, PyTorchLoader, Report, Scan, Settings, copy_rate};

use self::ours::Setup;

const BATCH: usize = 8;
const ROUNDS: u64 = 5;
/// The device's and the host's. The scan is so much larger that they stand for a terabyte scan.
const SMALL_CACHES: [usize; 2] = [1 << 30, 512 << 20];
const LOCALITY: u32 = 16;
/// A crop across the corner of eight chunks, on which all must agree.
const CHECKED: [i64; 3] = [3, 5, 7];

fn main() -> Result<()> {
    let settings = Settings::read()?;
    let mut report = Report::new("stored", &settings);
    let (mut scan, samples) = match settings.device.cuda_index() {
        _ if settings.is_tiny => (Scan::new([3, 2, 2], 16), 80),
        Some(_) => (Scan::new([16, 12, 12], 128), 40_000),
        None => (Scan::new([10; 3], 128), 8000),
    };
    if settings.selects("forms peers") {
        compare_forms(&mut scan, samples, &settings, &mut report)?;
    }
    if settings.selects("mixing") {
        let path = &scan.paths_in(&settings.folder, &[Form::Zstd])?[0];
        mixing::measure(&Volume::open(path)?, scan.side, &settings, &mut report)?;
    }
    if settings.selects("link") {
        link::measure(&settings, &mut report)?;
    }
    if settings.selects("model") {
        let path = &scan.paths_in(&settings.folder, &[Form::Zstd])?[0];
        model::check(&Volume::open(path)?, scan.side, &settings.device, &mut report)?;
    }
    report.save(&settings)
}

fn compare_forms(
    scan: &mut Scan,
    samples: u64,
    settings: &Settings,
    report: &mut Report,
) -> Result<()> {
    let (paths, side, device) =
        (scan.paths_in(&settings.folder, &Form::ALL)?, scan.side, &settings.device);
    let volumes = paths.iter().map(Volume::open).collect::<Result<Vec<_>, _>>()?;
    let expected = ours::crop(&volumes[0], CHECKED, side, device)?;
    for (form, volume) in Form::ALL.iter().zip(&volumes) {
        let agrees = ours::crop(volume, CHECKED, side, device)? == expected;
        ensure!(agrees, "{} has other voxels than raw", form.name());
    }

    let small = Setup {
        caches: Some(SMALL_CACHES),
        name: "small caches",
        ..Setup::default_for(samples / 40)
    };
    let with_locality = Setup {
        name: "small caches, with locality",
        samples: samples / 4,
        locality: LOCALITY,
        ..small
    };
    let mut setups = vec![Setup::default_for(samples)];
    setups.extend(
        [with_locality, small].iter().filter(|_| settings.is_tiny || device.cuda_index().is_some()),
    );
    for setup in &setups {
        // Kernels are compiled here, and not in the first round.
        Setup { samples: 2 * BATCH as u64, ..*setup }.time(&volumes[0], side, device, 0)?;
    }
    let mut times =
        Form::ALL.map(|_| Vec::from_iter(setups.iter().map(|it| (it.name.to_owned(), Vec::new()))));
    let rounds = if settings.is_tiny { 1 } else { ROUNDS };
    for (round, (number, setup)) in iproduct!(0..rounds, setups.iter().enumerate()) {
        for (form, volume, times) in izip!(Form::ALL, &volumes, &mut times) {
            let (time, statistics) = setup.time(volume, side, device, round)?;
            times[number].1.push(time);
            if round == rounds - 1 {
                println!("{}, {}: {statistics}\n", form.name(), setup.name);
            }
        }
    }

    // With default settings, each voxel has to be moved once in the epoch.
    let floor_ms = (scan.bytes() * BATCH) as f64 / samples as f64 / copy_rate(settings);
    let python = settings.python.as_ref().filter(|_| device.cuda_index().is_some());
    for (form, path, mut times) in izip!(Form::ALL, &paths, times) {
        if let Some(python) = python.filter(|_| settings.selects(&format!("peers {}", form.name())))
        {
            times.extend(pytorch(python, path, scan, &expected, report)?);
        }
        report.add(form.name(), json!({"volume": scan.shape, "samples": samples}), floor_ms, times);
    }
    Ok(())
}

/// Times PyTorch with a worker for each core, and with fewer workers that each hold the whole scan.
/// Its workers have started and its caches are full before the clock runs.
fn pytorch(
    python: &Path,
    path: &Path,
    scan: &Scan,
    expected: &[f32],
    report: &mut Report,
) -> Result<Vec<(String, Vec<f64>)>> {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let cache = scan.bytes() / 2 * 3;
    let time = |(name, workers, cache): (&str, usize, usize)| {
        let settings = json!({"path": path, "side": scan.side, "batch": BATCH, "batches": 8 * cores, "workers": workers, "cache": cache});
        let mut loader = PyTorchLoader::start(python, settings, report)?;
        let voxels = loader.crop(CHECKED)?;
        let is_close = voxels.iter().zip(expected).all(|(a, b)| (a - b).abs() <= 1e-4);
        ensure!(
            voxels.len() == expected.len() && is_close,
            "PyTorch gives other voxels than voxfeed"
        );
        Ok((name.to_owned(), (0..3).map(|_| loader.ms_per_batch()).collect::<Result<_>>()?))
    };
    [("PyTorch", cores, 0), ("PyTorch, cached", cores.div_ceil(2), cache)]
        .into_iter()
        .map(time)
        .collect()
}
