//! Turns the model's outputs into pieces.

use crossbeam_channel::Receiver;
use voxfeed_kernels::{
    DeviceArray,
    blend::{Activation, MirrorMean, blank_unless},
};
use voxfeed_ops::Image;

use super::sweep::Work;
use crate::{
    Result,
    error::ensure,
    tiling::{delivery::Delivery, monitor::Monitor, open_pieces::OpenPieces},
};

pub(super) struct Blend {
    /// The shape of the model's outputs for each batch.
    pub shape: Vec<usize>,
    pub mirrors: usize,
    pub activation: Activation,
    pub pieces: OpenPieces,
    pub delivery: Delivery,
}

impl Blend {
    /// Does all `work`, until its sender has gone.
    pub fn follow<B>(
        &mut self,
        work: &Receiver<Work<B>>,
        infer: &mut impl FnMut(B) -> Result<Image>,
        monitor: &mut Monitor,
    ) -> Result<()> {
        let (mut latest, mut mean): (Option<DeviceArray>, Option<MirrorMean>) = (None, None);
        while let Some(work) = monitor.receive(work)? {
            match work {
                Work::Infer(coming, flipped) => {
                    let outputs = infer(monitor.wait_for(&coming)?)?;
                    let (found, expected) = (outputs.shape(), &self.shape);
                    ensure(found == *expected, || {
                        format!("the model gave {found:?}, but {expected:?} for its first batch")
                    })?;
                    match self.mirrors {
                        1 => latest = Some(outputs.into_array()),
                        count => mean = Some(mirrored(mean, outputs.array(), flipped, count)?),
                    }
                }
                Work::Add(tiles, done) => {
                    let outputs = latest
                        .take()
                        .or(mean.take().map(MirrorMean::finish))
                        .expect("a batch comes before its tiles");
                    for (sample, (tile, pieces)) in tiles.into_iter().enumerate() {
                        pieces.into_iter().try_for_each(|piece| {
                            self.pieces.add((&outputs, sample), tile, piece)
                        })?;
                    }
                    monitor.status.advance(done);
                }
                Work::Close(piece, guides, done) => {
                    let voxels = self.pieces.close(piece, self.activation)?;
                    if let Some((voxels, (coming, are_masks))) = voxels.as_ref().zip(guides) {
                        for (guide, is_mask) in monitor.wait_for(&coming)?.iter().zip(are_masks) {
                            blank_unless(voxels, guide.array(), is_mask)
                                .map_err(voxfeed_ops::Error::from)?;
                        }
                    }
                    self.delivery
                        .send(self.pieces.cover.block_of(piece), voxels, || monitor.check())?;
                    monitor.status.advance(done);
                }
            }
        }
        Ok(())
    }
}

/// The `mean` over `count` mirrors, with one more batch of `outputs`.
fn mirrored(
    mean: Option<MirrorMean>,
    outputs: &DeviceArray,
    flipped: [bool; 3],
    count: usize,
) -> voxfeed_ops::Result<MirrorMean> {
    let mut mean =
        mean.map_or_else(|| MirrorMean::new(outputs.client(), outputs.shape(), count), Ok)?;
    mean.add(outputs, flipped)?;
    Ok(mean)
}
