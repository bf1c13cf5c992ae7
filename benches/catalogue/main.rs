//! Each transform on one crop of 128³, beside the time that vc_reader has published.
//!
//! The crop is the middle of `VOXFEED_BENCH_VOLUME`, or else smoothed noise. If `VOXFEED_GALLERY`
//! names a folder, the gallery is written there.

mod gallery;

use std::{env, path::Path, time::Instant};

use anyhow::Result;
use itertools::Itertools;
use rand::RngExt;
use serde_json::json;
use voxfeed_benches::{Case, Report, Settings};
use voxfeed_io::Volume;
use voxfeed_kernels::{DeviceArray, pointwise::Expression};
use voxfeed_ops::{
    Arrays, Crop, Image, Role, Seed,
    pipeline::{Pipeline, steps::*},
    sampler::{Sampler, Values},
};

use self::gallery::Gallery;

/// The batch on which a single pointwise launch is compared with a copy.
const BATCH: usize = 8;

fn main() -> Result<()> {
    let settings = Settings::read()?;
    let (side, repeats) = if settings.is_tiny { (12, 1) } else { (128, 21) };
    let (voxels, is_cuda) = (crop(&settings, side)?, settings.device.cuda_index().is_some());
    let (mut report, mut gallery) = (Report::new("catalogue", &settings), Gallery::default());
    let (mut pointwise, mut ratios) = (Report::new("pointwise", &settings), Vec::new());
    let copy_ms = |samples| copy_ms(&settings, &voxels.repeat(samples), repeats);
    let (one_copy_ms, batch_copy_ms) = (copy_ms(1)?, copy_ms(BATCH)?);

    for case in Case::all()?.iter().filter(|case| settings.selects(&case.name)) {
        let rank = if case.is_2d { 2 } else { 3 };
        let (pipeline, len) = (case.pipeline(rank, "")?, side.pow(rank as u32));
        let own = &voxels[voxels.len() / len / 2 * len..][..len];
        let upload = |samples: usize| {
            let shape = [&[samples, 1], &[side; 3][..rank]].concat();
            case.upload(&settings.device, &shape, &own.repeat(samples))
        };
        let arrays = upload(1)?;
        let resident = time(repeats, |round| apply(&pipeline, arrays.clone(), round).map(drop))?;
        let ours = median(&resident);
        ratios.extend(case.published.map(|published| published[usize::from(is_cuda)] / ours));
        gallery.add(case, &arrays, &apply(&pipeline, arrays.clone(), 0)?, ours)?;

        let mut times = vec![("voxfeed".into(), resident)];
        if is_cuda || settings.is_tiny {
            times.push(("with transfers".into(), time_transfers(&pipeline, &arrays, repeats)?));
        }
        let floor_ms = one_copy_ms * len as f64 / voxels.len() as f64;
        report.add(
            &case.name,
            json!({"with": case.with, "published": case.published}),
            floor_ms,
            times,
        );

        if matches!(&pipeline.explain(&arrays)?[..], [only] if only.what == "pointwise") {
            let batch = upload(BATCH)?;
            let times = time(repeats, |round| apply(&pipeline, batch.clone(), round).map(drop))?;
            let name = format!("{}, {BATCH} crops", case.name);
            pointwise.add(&name, json!({}), batch_copy_ms, vec![("voxfeed".into(), times)]);
        }
    }

    let mean = ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64;
    report.note("published time over ours, geometric mean", mean.exp());
    report.note(
        "steps that are slower than published",
        ratios.iter().filter(|&&it| it < 1.0).count() as f64,
    );
    pointwise.note("a copy of the batch, ms", batch_copy_ms);
    if let Some(folder) = env::var_os("VOXFEED_GALLERY") {
        gallery.write(Path::new(&folder), &settings)?;
    }
    report.save(&settings)?;
    pointwise.save(&settings)
}

/// A cube of values from 0 to 1.
fn crop(settings: &Settings, side: usize) -> Result<Vec<f32>> {
    let (image, pipeline) = match &settings.volume {
        Some(location) => {
            let volume = Volume::open(location)?;
            let origin = [1, 2, 3].map(|axis| (volume.info().shape[axis] as i64 - side as i64) / 2);
            let crop = Crop::aligned(&volume, origin, [side; 3]);
            let mut sampler = Sampler::with_cache(&settings.device, 128 << 20)?;
            (sampler.sample(&[crop], Values::Float)?, Pipeline::new())
        }
        None => {
            let noise: Vec<f32> = Seed::new(0).rng().random_iter().take(side.pow(3)).collect();
            let noise = Image::upload(&settings.device, &[1, 1, side, side, side], &noise)?;
            (noise, Pipeline::new().then(GaussianBlur::new(2.0)))
        }
    };
    let plan = pipeline.then(Normalize::min_max()).plan(&[Seed::new(0)])?;
    Ok(plan.apply_to(image, Role::Image)?.to_vec()?)
}

/// From the seeds until the device has finished, so with drawing, fusing and launching.
fn apply(pipeline: &Pipeline, arrays: Arrays, round: usize) -> Result<Arrays> {
    let samples = arrays.iter().next().map_or(0, |(.., image)| image.shape()[0] as u64);
    let seeds = (0..samples).map(|sample| Seed::new(round as u64).child(sample)).collect_vec();
    Ok(pipeline.apply(arrays, &seeds)?)
}

/// The first round compiles the kernels, and does not count.
fn time(repeats: usize, mut work: impl FnMut(usize) -> Result<()>) -> Result<Vec<f64>> {
    work(0)?;
    let timed = |round| {
        let start = Instant::now();
        work(round).map(|()| 1e3 * start.elapsed().as_secs_f64())
    };
    (1..=repeats).map(timed).collect()
}

fn time_transfers(pipeline: &Pipeline, arrays: &Arrays, repeats: usize) -> Result<Vec<f64>> {
    let bytes: Vec<_> = arrays.iter().map(|(.., image)| image.download()).try_collect()?;
    time(repeats, |round| {
        for ((.., image), bytes) in arrays.iter().zip(&bytes) {
            overwrite(image.array(), bytes);
        }
        let results = apply(pipeline, arrays.clone(), round)?;
        results.into_iter().try_for_each(|(.., image)| Ok(image.into_bytes().map(drop)?))
    })
}

/// From ordinary memory, as a user's arrays are.
fn overwrite(array: &DeviceArray, bytes: &[u8]) {
    array.client().write(array.handle(), cubecl::bytes::Bytes::from_bytes_vec(bytes.into()));
}

fn copy_ms(settings: &Settings, voxels: &[f32], repeats: usize) -> Result<f64> {
    let image = Image::upload(&settings.device, &[1, 1, 1, voxels.len()], voxels)?;
    let copy = |_| {
        let _copy = Expression::of(image.array()).store()?;
        Ok(cubecl::future::block_on(image.array().client().sync())?)
    };
    Ok(median(&time(repeats, copy)?))
}

fn median(times: &[f64]) -> f64 {
    times.iter().copied().sorted_by(f64::total_cmp).nth(times.len() / 2).unwrap_or(f64::NAN)
}
