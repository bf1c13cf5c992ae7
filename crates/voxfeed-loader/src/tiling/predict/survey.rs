//! Which tiles are worth the model's time, and which voxels of the output count.

use itertools::Itertools;
use voxfeed_io::Block;
use voxfeed_kernels::statistics::{Counted, Moments};
use voxfeed_ops::{Crop, sampler::Values};

use crate::{Engine, Error, Result, datasets::Case};

pub(super) struct Survey {
    /// The case on the output's voxels.
    pub stored: Case,
    pub mask: Option<String>,
}

impl Survey {
    /// For each of `blocks`, whether it has a voxel in the mask, a chunk, and a voxel that is not missing.
    ///
    /// The cheapest question comes first, and later ones are asked only of the blocks that are left.
    pub fn keeps(&self, blocks: &[Block], engine: &Engine) -> Result<Vec<bool>> {
        let mut is_kept = blocks.iter().map(|block| block.voxels() > 0).collect_vec();
        let mut narrow = |holds: &dyn Fn(&[Block]) -> Result<Vec<bool>>| -> Result<()> {
            let left = is_kept.iter().positions(|&it| it).collect_vec();
            let answers = holds(&left.iter().map(|&at| blocks[at]).collect_vec())?;
            left.into_iter().zip(answers).for_each(|(at, answer)| is_kept[at] = answer);
            Ok(())
        };
        if let Some(mask) = &self.mask {
            narrow(&|blocks| {
                count_any(blocks.iter().map(|&it| self.stored.mask_in(mask, it)), true, engine)
            })?;
        }
        narrow(&|blocks| self.stored.has_chunks_in(blocks, &engine.reader))?;
        // An image that cannot have missing voxels has no such crops, and so gets no answers.
        narrow(&|blocks| {
            count_any(
                blocks.iter().filter_map(|&it| self.stored.gaps_in(it)).map(Ok),
                false,
                engine,
            )
        })?;
        Ok(is_kept)
    }

    /// The crops by which the voxels of `block` count, each with whether it is a mask.
    pub fn guides(&self, block: Block) -> Result<Vec<(Crop, bool)>> {
        let mask = self.mask.as_ref().map(|mask| self.stored.mask_in(mask, block)).transpose()?;
        Ok(mask
            .map(|it| (it, true))
            .into_iter()
            .chain(self.stored.gaps_in(block).map(|it| (it, false)))
            .collect())
    }
}

/// For each of `crops`, whether any voxel is present and, with `skips_zeros`, not 0.
fn count_any(
    crops: impl Iterator<Item = Result<Crop>>,
    skips_zeros: bool,
    engine: &Engine,
) -> Result<Vec<bool>> {
    let start = |crop: Result<Crop>| -> Result<_> {
        let (reply, answer) = crossbeam_channel::bounded(1);
        engine.submitter.submit(
            vec![engine.submitter.planner.plan(&[crop?], Values::Float)?],
            move |images| {
                let count = || {
                    Ok(Counted::of(images?[0].array())
                        .skip_zeros(skips_zeros)
                        .moments()?
                        .start_download())
                };
                let download: voxfeed_ops::Result<_> = count();
                let any = move || Ok(Moments::of_channels(&download?()?, 1)[0].count > 0);
                Some(Box::new(move || drop(reply.send(any()))))
            },
        );
        Ok(answer)
    };
    let answers: Vec<crossbeam_channel::Receiver<voxfeed_ops::Result<bool>>> =
        crops.map(start).try_collect()?;
    answers.into_iter().map(|answer| Ok(answer.recv().map_err(|_| Error::Stopped)??)).collect()
}
