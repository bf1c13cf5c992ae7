//! Single requests from cold caches, beside TensorStore and zarr-python.

mod contender;

use std::time::Duration;

use anyhow::{Result, ensure};
use contender::{Contender, Python, Voxfeed};
use serde_json::json;
use voxfeed_benches::{
    Codec, Link, NoiseVolume, Report, Request, Server, Settings, WORKLOADS, copy_rate,
};
use voxfeed_io::{DataType, Volume};

const ROUNDS: usize = 8;
const HTTP_LATENCY: Duration = Duration::from_millis(30);
/// Of the range of a byte, 1e-4.
const TOLERANCE: f32 = 0.0255;

#[derive(Clone, Copy, PartialEq)]
enum Store {
    Local,
    Compressed,
    Http,
}

type Contenders = Vec<(String, Box<dyn Contender>)>;

fn main() -> Result<()> {
    let settings = Settings::read()?;
    let mut report = Report::new("reader", &settings);
    let bytes_per_ms = copy_rate(&settings);
    let local = WORKLOADS.map(|(name, workload)| (name, Store::Local, workload));
    let others =
        [("8 crops from Blosc-zstd", Store::Compressed), ("8 crops over HTTP", Store::Http)];
    let others = others.map(|(name, store)| (name, store, WORKLOADS[0].1));
    for (name, store, mut workload) in local.into_iter().chain(others) {
        if !settings.selects(name) || (settings.volume.is_some() && store != Store::Local) {
            continue;
        }
        if settings.is_tiny {
            workload.shape = workload.shape.map(|length| length.div_ceil(16));
        }
        let location = locate(&settings, store)?;
        let volume = Volume::open(&location)?;
        let info = volume.info();
        ensure!(
            info.data_type == DataType::U8 && info.shape[0] == 1,
            "{location} is not a volume of single bytes"
        );
        let (requests, chunks) = workload.requests(&volume)?;
        let mut contenders = contenders(&settings, store, &location, &volume, &mut report)?;
        check_agreement(&mut contenders, &requests[0])?;

        let configuration =
            json!({"volume": info.shape, "chunk": info.chunk_shape, "distinct_chunks": chunks});
        let floor_ms = workload.bytes() as f64 / bytes_per_ms;
        report.add(name, configuration, floor_ms, take_turns(contenders, &requests)?);
    }
    report.save(&settings)
}

fn locate(settings: &Settings, store: Store) -> Result<String> {
    if let Some(location) = &settings.volume {
        return Ok(location.clone());
    }
    let (chunks, chunk_length) = match store {
        _ if settings.is_tiny => (3, 16),
        Store::Local => (19, 128),
        Store::Compressed | Store::Http => (10, 128),
    };
    let codec = if store == Store::Compressed { Codec::BloscZstd } else { Codec::Raw };
    let path = NoiseVolume { chunks, chunk_length, codec }.path_in(&settings.folder)?;
    Ok(if store == Store::Http {
        Server::start(path, Link { latency: HTTP_LATENCY, bytes_per_second: f64::INFINITY })?.url
    } else {
        path.display().to_string()
    })
}

fn contenders(
    settings: &Settings,
    store: Store,
    location: &str,
    volume: &Volume,
    report: &mut Report,
) -> Result<Contenders> {
    let mut contenders: Contenders =
        vec![("voxfeed".into(), Box::new(Voxfeed::new(volume, &settings.device, false)?))];
    if settings.device.cuda_index().is_some() {
        contenders.push((
            "with the download".into(),
            Box::new(Voxfeed::new(volume, &settings.device, true)?),
        ));
    }
    let Some(python) = &settings.python else { return Ok(contenders) };
    let is_remote = store == Store::Http || location.contains("://");
    for library in if is_remote { &["TensorStore"][..] } else { &["TensorStore", "zarr-python"] } {
        let (peer, versions) = Python::start(python, library, location)?;
        report.versions.extend(versions);
        contenders.push((library.to_string(), Box::new(peer)));
    }
    Ok(contenders)
}

/// This also warms everyone up.
fn check_agreement(contenders: &mut Contenders, request: &Request) -> Result<()> {
    let ours = contenders[0].1.voxels(request)?;
    ensure!(ours.iter().any(|&voxel| voxel != 0.0), "the first request reads only zeros");
    for (name, contender) in &mut contenders[1..] {
        let theirs = contender.voxels(request)?;
        let is_close =
            ours.iter().zip(&theirs).all(|(ours, theirs)| (ours - theirs).abs() <= TOLERANCE);
        ensure!(ours.len() == theirs.len() && is_close, "{name} reads other voxels than voxfeed");
    }
    Ok(())
}

/// Each round has requests of its own, and another contender goes first.
fn take_turns(mut contenders: Contenders, requests: &[Request]) -> Result<Vec<(String, Vec<f64>)>> {
    let mut times = vec![Vec::new(); contenders.len()];
    for (round, requests) in requests.chunks(requests.len().div_ceil(ROUNDS)).enumerate() {
        for turn in (0..contenders.len()).cycle().skip(round).take(contenders.len()) {
            times[turn].extend(contenders[turn].1.time(requests)?);
        }
    }
    Ok(contenders.into_iter().map(|(name, _)| name).zip(times).collect())
}
