//! benches/heavy.toml, beside the same recipe in CuPy or SciPy, and after a cold read.

mod peer;
mod resident;

use std::{hint::black_box, time::Instant};

use anyhow::Result;
use serde_json::json;
use voxfeed_benches::{Codec, NoiseVolume, Report, Request, Settings, WORKLOADS, copy_rate};
use voxfeed_io::{Reader, Volume};
use voxfeed_ops::{
    Role, Seed,
    pipeline::Pipeline,
    sampler::{Sampler, Values},
};

/// It is cleared before each request, and so need only hold one.
const CACHE_BYTES: usize = 64 << 20;

fn main() -> Result<()> {
    let settings = Settings::read()?;
    let pipeline = Pipeline::from_toml(include_str!("../heavy.toml"))?;
    let mut report = Report::new("augmentation", &settings);
    let is_gpu = settings.device.cuda_index().is_some();
    let batches: &[_] = if is_gpu { &[(8, 128), (8, 64)] } else { &[(1, 128)] };
    for (number, &(samples, side)) in batches.iter().enumerate() {
        let name = format!("resident, {samples} × {side}³");
        if settings.selects(&name) {
            let side = if settings.is_tiny { side / 8 } else { side };
            let batch = resident::Batch::new(&settings, &pipeline, samples, side)?;
            let launches = batch.compare(&name, &mut report)?;
            if number == 0 {
                launches.save(&settings)?;
            }
        }
    }
    if is_gpu || settings.is_tiny {
        after_a_read(&settings, &pipeline, &mut report)?;
    }
    report.save(&settings)
}

/// The reader benchmark's requests, each read from cold caches, transformed and downloaded.
fn after_a_read(settings: &Settings, pipeline: &Pipeline, report: &mut Report) -> Result<()> {
    let (chunks, chunk_length) = if settings.is_tiny { (3, 16) } else { (19, 128) };
    let reader = Reader::builder().cache_bytes(0).build()?;
    let mut sampler = Sampler::with_reader(&settings.device, CACHE_BYTES, reader)?;
    let bytes_per_ms = copy_rate(settings);
    for (name, mut workload) in WORKLOADS {
        let name = format!("read and download, {name}");
        if !settings.selects(&name) {
            continue;
        }
        if settings.is_tiny {
            workload.shape = workload.shape.map(|length| length.div_ceil(16));
        }
        let noise = NoiseVolume { chunks, chunk_length, codec: Codec::Raw };
        let volume = Volume::open(noise.path_in(&settings.folder)?)?;
        let (requests, chunks) = workload.requests(&volume)?;
        let mut time = |(number, request): (u64, &Request)| {
            sampler.clear_cache()?;
            let start = Instant::now();
            let crops = request.crops(&volume)?;
            let seeds =
                Vec::from_iter((0..crops.len() as u64).map(|it| Seed::new(number).child(it)));
            let image = sampler.sample(&crops, Values::Float)?;
            black_box(&pipeline.plan(&seeds)?.apply_to(image, Role::Image)?.into_bytes()?[..]);
            Ok(1e3 * start.elapsed().as_secs_f64())
        };
        time((0, &requests[0]))?;
        let times = (0..).zip(&requests).map(time).collect::<Result<_>>()?;
        let floor_ms = workload.bytes() as f64 / bytes_per_ms;
        report.add(
            &name,
            json!({"distinct_chunks": chunks}),
            floor_ms,
            vec![("voxfeed".into(), times)],
        );
    }
    Ok(())
}
