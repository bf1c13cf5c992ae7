//! Those who serve the requests: voxfeed, and the peers.

use std::{
    fs,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::Result;
use serde_json::json;
use tempfile::NamedTempFile;
use voxfeed_benches::{Peer, Request};
use voxfeed_io::{Block, DataType, Reader, Volume};
use voxfeed_ops::{
    Device, Image,
    sampler::{Sampler, Values},
};

/// It is cleared before each request, and so need only hold one.
const CACHE_BYTES: usize = 64 << 20;
/// A peer's share of a round. Its slowest workload would otherwise take a quarter of an hour.
const PEER_TIME_PER_ROUND: Duration = Duration::from_millis(250);

pub trait Contender {
    /// The milliseconds that each request took. A peer may stop before the last.
    fn time(&mut self, requests: &[Request]) -> Result<Vec<f64>>;

    fn voxels(&mut self, request: &Request) -> Result<Vec<f32>>;
}

pub struct Voxfeed {
    volume: Volume,
    sampler: Sampler,
    /// On the CPU, boxes are copied straight into `boxes`.
    host_reader: Option<Reader>,
    boxes: Vec<u8>,
    downloads: bool,
    served: usize,
}

impl Drop for Voxfeed {
    fn drop(&mut self) {
        let statistics = self.sampler.statistics();
        if statistics.brick_misses > 0 && !self.downloads {
            let (bricks, wait) = (
                statistics.brick_misses as usize / self.served.max(1),
                statistics.brick_wait / self.served.max(1) as u32,
            );
            println!("a request waits {wait:.2?} for its {bricks} bricks");
        }
    }
}

impl Voxfeed {
    pub fn new(volume: &Volume, device: &Device, downloads: bool) -> Result<Self> {
        let reader = || Reader::builder().cache_bytes(0).build();
        Ok(Self {
            volume: volume.clone(),
            sampler: Sampler::with_reader(device, CACHE_BYTES, reader()?)?,
            host_reader: device.cuda_index().is_none().then(reader).transpose()?,
            boxes: Vec::new(),
            downloads,
            served: 0,
        })
    }

    /// `None` if the result is in `self.boxes`.
    fn serve(&mut self, request: &Request) -> Result<Option<Image>> {
        if let (Request::Boxes { origins, shape: [depth, height, width] }, Some(reader)) =
            (request, &self.host_reader)
        {
            let block = |&[z, y, x]: &[i64; 3]| {
                (&self.volume, Block::new([0, z, y, x], [1, *depth, *height, *width]))
            };
            self.boxes.resize(origins.len() * depth * height * width, 0);
            reader.read_into(&origins.iter().map(block).collect::<Vec<_>>(), &mut self.boxes)?;
            return Ok(None);
        }
        let values =
            if matches!(request, Request::Boxes { .. }) { Values::Stored } else { Values::Float };
        Ok(Some(self.sampler.sample(&request.crops(&self.volume)?, values)?))
    }
}

impl Contender for Voxfeed {
    fn time(&mut self, requests: &[Request]) -> Result<Vec<f64>> {
        let time = |request| {
            if self.host_reader.is_none() || !matches!(request, &Request::Boxes { .. }) {
                self.sampler.clear_cache()?;
            }
            let start = Instant::now();
            if let Some(image) = self.serve(request)?.filter(|_| self.downloads) {
                std::hint::black_box(&image.into_bytes()?[..]);
            }
            Ok(1e3 * start.elapsed().as_secs_f64())
        };
        let times: Result<Vec<f64>> = requests.iter().map(time).collect();
        self.served += requests.len();
        times
    }

    fn voxels(&mut self, request: &Request) -> Result<Vec<f32>> {
        let widen = |bytes: &[u8]| bytes.iter().copied().map(f32::from).collect();
        Ok(match self.serve(request)? {
            None => widen(&self.boxes),
            Some(image) if image.data_type() == DataType::U8 => widen(&image.to_vec()?),
            Some(image) => image.to_vec()?,
        })
    }
}

pub struct Python(Peer);

impl Python {
    /// Also returns the versions of its libraries.
    pub fn start(
        python: &Path,
        library: &str,
        location: &str,
    ) -> Result<(Self, Vec<(String, String)>)> {
        let mut peer =
            Peer::start(python, include_str!("../peers/reader.py"), &[library, location])?;
        let versions = peer.ask(json!({"versions": true}))?;
        Ok((Self(peer), versions))
    }
}

impl Contender for Python {
    fn time(&mut self, requests: &[Request]) -> Result<Vec<f64>> {
        self.0.ask(json!({"time": requests, "seconds": PEER_TIME_PER_ROUND.as_secs_f64()}))
    }

    fn voxels(&mut self, request: &Request) -> Result<Vec<f32>> {
        let file = NamedTempFile::new()?;
        self.0.ask::<()>(json!({"save": request, "path": file.path()}))?;
        Ok(bytemuck::pod_collect_to_vec(&fs::read(file)?))
    }
}
