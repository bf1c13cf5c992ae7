//! The pieces of an output to which tiles are still being added.

use std::{collections::HashMap, sync::Arc};

use voxfeed_kernels::{
    DeviceArray,
    blend::{Activation, Sums, TileWeights},
};
use voxfeed_ops::Result;

use super::cover::{Cover, Numbers};

/// A tile's weight falls as a Gaussian with this share of its side as sigma, as in nnU-Net and MONAI.
const SIGMA_PER_SIDE: f64 = 0.125;

pub(super) struct OpenPieces {
    pub cover: Arc<Cover>,
    /// The least weight of a voxel, where a tile's centre has 1.
    floor: f32,
    /// They are made on the device of the first tile.
    weights: Option<TileWeights>,
    sums: HashMap<Numbers, Sums>,
}

impl OpenPieces {
    pub fn new(cover: Arc<Cover>, floor: f32) -> Self {
        Self { cover, floor, weights: None, sums: HashMap::new() }
    }

    /// Adds `sample` of a batch of `outputs`, which is `tile`, to one of the pieces that it touches.
    pub fn add(
        &mut self,
        (outputs, sample): (&DeviceArray, usize),
        tile: Numbers,
        piece: Numbers,
    ) -> Result<()> {
        let client = outputs.client();
        let weights = match &mut self.weights {
            Some(weights) => weights,
            none => {
                let profiles = self.cover.tile_shape().map(gaussian);
                none.insert(TileWeights::new(
                    client,
                    profiles.each_ref().map(Vec::as_slice),
                    self.floor,
                )?)
            }
        };
        let mut sums = match self.sums.remove(&piece) {
            Some(sums) => sums,
            None => Sums::new(client, outputs.shape()[1], self.cover.grid_shape_of(piece))?,
        };
        sums.add((outputs, sample), weights, self.cover.overlap(tile, piece))?;
        self.sums.insert(piece, sums);
        Ok(())
    }

    /// The voxels of a `piece` that has had its last tile, or `None` if it has had none.
    pub fn close(&mut self, piece: Numbers, activation: Activation) -> Result<Option<DeviceArray>> {
        let resolve = |sums: Sums| sums.resolve(&self.cover.result_axes(piece), activation);
        Ok(self.sums.remove(&piece).map(resolve).transpose()?)
    }
}

fn gaussian(side: usize) -> Vec<f32> {
    let deviations =
        |at: usize| (at as f64 + 0.5 - side as f64 / 2.0) / side as f64 / SIGMA_PER_SIDE;
    (0..side).map(|at| (-0.5 * deviations(at).powi(2)).exp() as f32).collect()
}
