use serde::{Deserialize, Serialize};
use voxfeed_io::{Block, Volume};
use voxfeed_kernels::Match;
use voxfeed_ops::Crop;

use super::Class;
use crate::{Context, Result, error::ensure};

/// A box of a volume that holds some voxels of a class.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(in crate::datasets) struct Cell {
    pub origin: [i64; 3],
    pub shape: [u8; 3],
    /// How many voxels of the class the cell stands for.
    pub voxels: f64,
}

impl Cell {
    pub fn block(self) -> Block {
        let ([z, y, x], [depth, height, width]) = (self.origin, self.shape.map(usize::from));
        Block::new([0, z, y, x], [1, depth, height, width])
    }

    /// The voxel of `class` in `part` of the cell that the uniform `random` picks, if there is any.
    pub async fn draw(
        self,
        (labels, class): (&Volume, Class),
        part: Block,
        random: u32,
        context: &Context,
    ) -> Result<Option<[i64; 3]>> {
        let counted = labels.with_mask_as_nodata();
        let matcher = class.matcher(counted);
        let found = context.draw(Crop::of_block(counted, part), matcher, random).await?;
        // A saved index may have counted an id that is ignored now.
        let may_be_empty = part != self.block() || matches!(matcher, Match::Neither(..));
        ensure(found.is_some() || may_be_empty, || {
            format!("{}: it has changed since its index was built", labels.info().location)
        })?;
        let ([_, z, y, x], [.., height, width]) = (part.origin, part.shape.map(|n| n as i64));
        let locate = |at: i64| [z + at / width / height, y + at / width % height, x + at % width];
        Ok(found.map(|at| locate(at.into())))
    }
}
