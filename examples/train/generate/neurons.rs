//! Tissue of tightly packed cells with dark membranes, in slices that are thicker than a pixel.

use std::path::{Path, PathBuf};

use anyhow::Result;
use glam::{Vec3, vec3};
use itertools::Itertools;
use voxfeed::{Seed, prelude::*};

use super::{hdf5, positions};

const SHAPE: [usize; 3] = [16, 80, 80];
/// The sides of a voxel, in pixels.
const VOXEL: Vec3 = vec3(1.0, 1.0, 2.0);

pub fn neurons(folder: &Path) -> Result<[PathBuf; 2]> {
    for (number, name) in (0..).zip(["sample_A.h5", "sample_B.h5"]) {
        let mut rng = Seed::new(number).rng();
        let centres = [(); 40].map(|()| {
            let [z, y, x] = SHAPE.map(|length| rng.random_range(0.0..length as f32));
            vec3(x, y, z)
        });
        let voxel = |at: Vec3| {
            let distances = centres.iter().map(|centre| ((at - centre) * VOXEL).length()).zip(1..);
            let nearest = distances.k_smallest_by(2, |a, b| a.0.total_cmp(&b.0)).collect_tuple();
            let ((own, id), (other, _)) = nearest.expect("there are many cells");
            // A membrane lies where two cells are equally near.
            let brightness = 50.0 + 130.0 * ((other - own) / 4.0).min(1.0);
            ((brightness + rng.random_range(-25.0..25.0)) as u8, id)
        };
        let (raw, ids): (Vec<u8>, Vec<u64>) = positions(SHAPE).map(voxel).unzip();
        let datasets = [("raw", &raw[..]), ("neuron_ids", bytemuck::cast_slice(&ids))];
        hdf5::write(&folder.join(name), SHAPE, &datasets)?;
    }
    Ok(["*.h5/raw", "*.h5/neuron_ids"].map(|pattern| folder.join(pattern)))
}
