//! What a prediction needs to know of a case. Boxes count from the corner of the case's region.

use std::array::from_fn;

use voxfeed_io::{Block, Reader};
use voxfeed_ops::{Crop, Interpolation};

use super::{Case, Place};
use crate::Result;

impl Case {
    /// The case's region on its grid, with so many `channels`.
    pub(crate) fn block(&self, channels: usize) -> Block {
        let ([z, y, x], [depth, height, width]) = (self.origin, self.shape);
        Block::new([0, z, y, x], [channels, depth, height, width])
    }

    pub(crate) fn place_at(&self, start: [i64; 3]) -> Place {
        Place { case: 0, origin: from_fn(|axis| self.origin[axis] + start[axis]) }
    }

    /// The first image in `block`, if any of its voxels can be missing.
    pub(crate) fn gaps_in(&self, block: Block) -> Option<Crop> {
        let (origin, shape) = self.box_of(block);
        self.crop_with_gaps(origin, shape)
    }

    /// The array called `name` in `block`, from the nearest voxels.
    pub(crate) fn mask_in(&self, name: &str, block: Block) -> Result<Crop> {
        self.stored_mask(name)?;
        let (origin, shape) = self.box_of(block);
        let bands = self.members.iter().filter(|it| it.name == name).map(|it| self.band(it));
        Ok(self.shared_grid().crop(bands, origin, shape).interpolation(Interpolation::Nearest))
    }

    /// For each of `blocks`, whether the first image has a chunk there.
    pub(crate) fn has_chunks_in(&self, blocks: &[Block], reader: &Reader) -> Result<Vec<bool>> {
        let mut has_chunks = vec![false; blocks.len()];
        for band in self.first_image() {
            let (volume, info) = (&band.volume, band.volume.info());
            if info.is_contiguous || volume.resident_bytes() > 0 {
                return Ok(vec![true; blocks.len()]);
            }
            let in_band = |&block: &Block| {
                let (origin, shape) = self.box_of(block);
                let mut block = Self { origin, shape, ..self.clone() }.region_in(band);
                // A band of coarser voxels may have no centre in a small box.
                block.shape =
                    from_fn(
                        |axis| if axis == 0 { info.shape[0] } else { block.shape[axis].max(1) },
                    );
                block
            };
            let own = reader.any_stored(volume, &Vec::from_iter(blocks.iter().map(in_band)))?;
            has_chunks.iter_mut().zip(own).for_each(|(any, own)| *any |= own);
        }
        Ok(has_chunks)
    }

    fn box_of(
        &self,
        Block { origin: [_, start @ ..], shape: [_, shape @ ..], .. }: Block,
    ) -> ([i64; 3], [usize; 3]) {
        (self.place_at(start).origin, shape)
    }
}
