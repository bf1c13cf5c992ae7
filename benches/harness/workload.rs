//! The requests of each workload, at random places.

#![allow(missing_docs, reason = "the names of the variants and fields say it all")]

use std::{array::from_fn, collections::HashSet};

use anyhow::{Result, ensure};
use itertools::iproduct;
use rand::RngExt;
use serde::Serialize;
use voxfeed_io::{Surface, Volume};
use voxfeed_ops::{Crop, Layers, SampleRng, Seed};

use crate::turned;

/// Far more than any processor's cache holds.
const DISTINCT_CHUNKS: usize = 5000;
const TILT_DEGREES: f64 = 10.0;
/// The grid points per pixel that tifxyz surfaces usually have.
const SURFACE_SCALE: f64 = 0.05;

pub const WORKLOADS: [(&str, Workload); 5] = [
    ("8 crops of 128³", Workload { kind: Kind::Boxes { count: 8 }, shape: [128; 3] }),
    ("oblique plane, 512²", Workload { kind: Kind::Oblique, shape: [1, 512, 512] }),
    ("curved surface, 96 × 512", Workload { kind: Kind::Surface, shape: [1, 96, 512] }),
    ("slab, 16 × 512²", Workload { kind: Kind::Boxes { count: 1 }, shape: [16, 512, 512] }),
    ("rotated box, 128³", Workload { kind: Kind::Oblique, shape: [128; 3] }),
];

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Boxes { count: usize },
    Oblique,
    Surface,
}

#[derive(Clone, Copy, Debug)]
pub struct Workload {
    pub kind: Kind,
    pub shape: [usize; 3],
}

/// One request, with the fields that benches/peers/reader.py reads.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Request {
    Boxes { origins: Vec<[i64; 3]>, shape: [usize; 3] },
    Oblique { origin: [f64; 3], axes: [[f64; 3]; 3], shape: [usize; 3] },
    Surface { grid: Vec<Vec<[f32; 3]>>, scale: f64, shape: [usize; 3] },
}

impl Workload {
    /// Requests that together touch 5,000 chunks, or three in four of a smaller volume's, and that count.
    pub fn requests(self, volume: &Volume) -> Result<(Vec<Request>, usize)> {
        let ([_, extent @ ..], [_, chunk @ ..]) = (volume.info().shape, volume.info().chunk_shape);
        let all_chunks: usize = (0..3).map(|dim| extent[dim].div_ceil(chunk[dim])).product();
        let offsets = self.outline();
        let bound = |dim: usize, pick: fn(f64, f64) -> f64| {
            offsets.iter().map(|offset| offset[dim]).fold(0.0, pick)
        };
        let room: [_; 3] =
            from_fn(|dim| -bound(dim, f64::min)..extent[dim] as f64 - 1.0 - bound(dim, f64::max));
        ensure!(
            room.iter().all(|room| !room.is_empty()),
            "a volume of {extent:?} is too small for {self:?}"
        );

        let (mut rng, mut requests, mut touched) = (Seed::new(0).rng(), Vec::new(), HashSet::new());
        let place =
            |rng: &mut SampleRng, touched: &mut HashSet<[usize; 3]>| {
                let origin: [f64; 3] = from_fn(|dim| rng.random_range(room[dim].clone()));
                touched.extend(offsets.iter().map(|offset| {
                    from_fn(|dim| (origin[dim] + offset[dim]) as usize / chunk[dim])
                }));
                origin
            };
        while touched.len() < DISTINCT_CHUNKS.min(3 * all_chunks / 4).max(1) {
            requests.push(self.request(|| place(&mut rng, &mut touched)));
        }
        Ok((requests, touched.len()))
    }

    /// The bytes of a result.
    pub fn bytes(self) -> usize {
        let voxels: usize = self.shape.iter().product();
        if let Kind::Boxes { count } = self.kind {
            count * voxels
        } else {
            size_of::<f32>() * voxels
        }
    }

    fn request(self, mut place: impl FnMut() -> [f64; 3]) -> Request {
        let shape = self.shape;
        match self.kind {
            Kind::Boxes { count } => Request::Boxes {
                origins: (0..count).map(|_| place().map(|at| at as i64)).collect(),
                shape,
            },
            Kind::Oblique => {
                Request::Oblique { origin: place(), axes: turned(TILT_DEGREES), shape }
            }
            Kind::Surface => {
                let origin = place();
                let lines = |pixels: usize| {
                    (0..(pixels as f64 * SURFACE_SCALE) as usize + 2)
                        .map(|line| line as f64 / SURFACE_SCALE)
                };
                let point = |row, column| {
                    let offset = self.offset([0.0, row, column]);
                    from_fn(|dim| (origin[dim] + offset[dim]) as f32)
                };
                let grid = lines(shape[1])
                    .map(|row| lines(shape[2]).map(|column| point(row, column)).collect())
                    .collect();
                Request::Surface { grid, scale: SURFACE_SCALE, shape }
            }
        }
    }

    /// Where sample `index` lies, from the request's origin.
    fn offset(self, mut index: [f64; 3]) -> [f64; 3] {
        let axes = turned(if matches!(self.kind, Kind::Boxes { .. }) { 0.0 } else { TILT_DEGREES });
        if matches!(self.kind, Kind::Surface) {
            let width = self.shape[2] as f64;
            index[0] = width / 16.0 * (6.0 * index[2] / width).sin();
        }
        from_fn(|dim| (0..3).map(|axis| index[axis] * axes[axis][dim]).sum())
    }

    /// The offsets of every 16th sample and the last, which touch no more chunks than the request.
    fn outline(self) -> Vec<[f64; 3]> {
        let [k, j, i] = self
            .shape
            .map(|length| (0..length).step_by(16).chain([length - 1]).map(|at| at as f64));
        iproduct!(k, j, i).map(|index| self.offset(index.into())).collect()
    }
}

impl Request {
    pub fn crops(&self, volume: &Volume) -> Result<Vec<Crop>> {
        Ok(match *self {
            Self::Boxes { ref origins, shape } => {
                origins.iter().map(|&origin| Crop::aligned(volume, origin, shape)).collect()
            }
            Self::Oblique { origin, axes, shape } => {
                vec![Crop::oriented(volume, origin, axes, shape)]
            }
            Self::Surface { ref grid, scale, shape: [_, rows, columns] } => {
                let surface = Surface::new([grid.len(), grid[0].len()], grid.concat(), [scale; 2])?;
                vec![Crop::surface(
                    volume,
                    &surface,
                    [0, 0],
                    [rows, columns],
                    Layers::centred(1, 1.0),
                )]
            }
        })
    }
}
