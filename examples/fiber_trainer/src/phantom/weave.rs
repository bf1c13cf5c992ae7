//! The phantom's geometry. Sheets are stacked along y. In each, one layer of fibers runs along x
//! and the other along z.

use std::{f64::consts::TAU, ops::Range};

use rayon::prelude::*;
use voxfeed::{Seed, prelude::*};

use crate::fiber::Zyx;

/// The distance between sheets, and between the fibers of a layer.
pub const SHEET_PITCH: usize = 22;
pub const FIBER_PITCH: usize = 9;
/// No fiber strays further than this many pitches from its place in the layer.
pub const MOST_PITCHES_ASTRAY: usize = 1;
/// How far each layer lies from the middle of its sheet.
const LAYER_DEPTHS: [f64; 2] = [-2.5, 2.5];
const VOXELS_PER_NODE: usize = 3;

pub struct Weave {
    pub size: usize,
    pub sheets: usize,
    /// Per layer.
    pub fibers: usize,
    /// `[z][x]`: how far every sheet is bent along y.
    pub relief: Vec<f32>,
    /// `[sheet][layer][fiber][voxel along the fiber]`: its position across the layer, and its y.
    pub centres: Vec<[f32; 2]>,
}

impl Weave {
    pub fn new(size: usize, seed: Seed) -> Self {
        let (sheets, fibers) = (size.div_ceil(SHEET_PITCH) + 1, size.div_ceil(FIBER_PITCH) + 1);
        let mut rng = seed.rng();
        let bends = [(); 3].map(|()| Wave::new(5.0, 90.0..160.0, &mut rng));
        let relief = |z: f64, x: f64| bends[0].at(z) + bends[1].at(x) + bends[2].at((z + x) / 2.0);

        let mut centres = vec![[0.0; 2]; 2 * sheets * fibers * size];
        centres.par_chunks_mut(fibers * size).enumerate().for_each(|(number, centres)| {
            let (sheet, layer, rng) =
                (number / 2, number % 2, &mut seed.child(number as u64).rng());
            // Neighbours sway together and wiggle only a little on their own, so they never cross.
            let sway = Wave::new(5.0, 80.0..130.0, rng);
            for (fiber, centres) in centres.chunks_mut(size).enumerate() {
                let (wiggle, lift) =
                    (Wave::new(1.8, 45.0..90.0, rng), Wave::new(0.8, 45.0..90.0, rng));
                for (along, centre) in (0..).map(f64::from).zip(centres) {
                    let across = (fiber * FIBER_PITCH) as f64 + sway.at(along) + wiggle.at(along);
                    let [z, x] = in_sheet(layer, across, along);
                    let y = (sheet * SHEET_PITCH) as f64
                        + relief(z, x)
                        + LAYER_DEPTHS[layer]
                        + lift.at(along);
                    *centre = [across as f32, y as f32];
                }
            }
        });
        let relief = (0..size * size)
            .map(|at| relief((at / size) as f64, (at % size) as f64) as f32)
            .collect();
        Self { size, sheets, fibers, relief, centres }
    }

    pub fn fibers(&self, every: usize) -> Vec<Vec<Zyx>> {
        let nodes = |(number, centres): (usize, &[[f32; 2]])| {
            let node = |(along, &[across, y]): (usize, &[f32; 2])| {
                let [z, x] = in_sheet(number / self.fibers % 2, across.into(), along as f64);
                Zyx::new(z, y.into(), x)
            };
            centres.iter().enumerate().step_by(VOXELS_PER_NODE).map(node).collect()
        };
        self.centres.chunks(self.size).enumerate().step_by(every).map(nodes).collect()
    }
}

/// The z and x of a point of a layer.
fn in_sheet(layer: usize, across: f64, along: f64) -> [f64; 2] {
    if layer == 0 { [across, along] } else { [along, across] }
}

struct Wave {
    amplitude: f64,
    wavelength: f64,
    phase: f64,
}

impl Wave {
    fn new(amplitude: f64, wavelengths: Range<f64>, rng: &mut SampleRng) -> Self {
        Self {
            amplitude,
            wavelength: rng.random_range(wavelengths),
            phase: rng.random_range(0.0..TAU),
        }
    }

    fn at(&self, position: f64) -> f64 {
        self.amplitude * (TAU * position / self.wavelength + self.phase).sin()
    }
}
