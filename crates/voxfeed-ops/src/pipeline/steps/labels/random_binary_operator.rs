use rand::seq::IndexedRandom;

use crate::pipeline::{
    custom::*,
    steps::{
        Footprint, Morph,
        shared::{
            channels::only_channels,
            id_morphology::{MAX_ID_RADIUS, morph},
        },
    },
};

step! {
    /// A random operation of `morphology` on the channels of an image that hold masks.
    ///
    /// The step roughens an earlier stage's prediction, as in nnU-Net's cascade.
    pub struct RandomBinaryOperator as "random_binary_operator" {
        optional {
            /// The operations of which each sample draws one.
            operations: Vec<Morph> = [Morph::Dilate, Morph::Erode, Morph::Open, Morph::Close],
            /// The footprint's radius, in voxels.
            radius: Count [0.0..=MAX_ID_RADIUS] = 1,
            /// The footprint's shape.
            footprint: Footprint = Footprint::Ball,
            /// The channels that change, counted from 0. An empty list means all.
            channels: Vec<usize> = Vec::new(),
        }
    }
}

impl Operation for RandomBinaryOperator {
    fn check(&self) -> Result<(), String> {
        self.operations.first().map(drop).ok_or_else(|| "it needs an operation".into())
    }

    fn record(&self, draws: &Draws<Self>, step: &mut Recorder) -> Result<()> {
        let draws = step.draw_more(draws, |draw, rng| {
            (*self.operations.choose(rng).expect("there is an operation"), draw.radius)
        });
        step.each_image(|step, x| {
            let changed = morph(step, x, self.footprint, &self.operations, &draws)?;
            if self.channels.is_empty() {
                return Ok(changed);
            }
            only_channels(step, &draws, &self.channels, [x, changed])
        })
    }
}
