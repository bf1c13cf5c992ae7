//! Sharded OME-Zarr. Level 0 is a copy, and each further level is made from the last one on disk.

use std::{
    array::from_fn,
    iter,
    ops::{ControlFlow, Deref},
    path::Path,
};

use super::{
    Draft, Layout, Scan, ome, replacing,
    shards::ShardedArray,
    zarr::{self, chunk_shape},
};
use crate::{Block, Error, Result, Volume};

/// Far more than a plain array may have, since absent chunks are neither read nor written.
const MAX_BYTES: usize = 1 << 50;
/// The time that making a level takes for each voxel of the one before, relative to copying.
const HALVING_COST: f64 = 0.5;

/// Writes a volume as sharded OME-Zarr 0.5 with a pyramid, in bounded memory.
///
/// This crate does no arithmetic on voxels, so the caller supplies the halving. Most programs use
/// `voxfeed::Conversion`, which does.
#[derive(Clone, Debug)]
#[must_use]
pub struct PyramidWriter<'a> {
    source: &'a Volume,
    reduction: &'a str,
    levels: Option<usize>,
}

impl<'a> PyramidWriter<'a> {
    /// `reduction` names the halving in the metadata, such as `"mean"`.
    pub fn new(source: &'a Volume, reduction: &'a str) -> Self {
        Self { source, reduction, levels: None }
    }

    /// The number of levels, level 0 included. By default the last is the first to fit in one chunk.
    pub fn levels(mut self, levels: usize) -> Self {
        self.levels = Some(levels);
        self
    }

    /// Writes the image. It replaces and refuses what [`Writer::derived`](crate::Writer::derived) does.
    ///
    /// `halve` is given a CZYX shape and its voxels, and returns half as many, rounded up, along
    /// each of Z, Y and X. Blocks of nothing but the fill value are not passed to it.
    /// `progress` is told the fraction that is done, and may break off, which is an error.
    pub fn write<B: Deref<Target = [u8]>, E: From<Error>>(
        self,
        path: impl AsRef<Path>,
        mut halve: impl FnMut([usize; 4], &[u8]) -> Result<B, E>,
        mut progress: impl FnMut(f64) -> ControlFlow<()>,
    ) -> Result<(), E> {
        let (path, info) = (path.as_ref(), self.source.info());
        let levels = self.layouts().map_err(|reason| Error::invalid(path.display(), reason))?;
        replacing::check_apart(path, info)?;
        let draft = Draft::new(path)?;
        let failed = |cause| draft.error(cause);
        let group = ome::metadata(info, &levels, self.reduction);
        zarr::create_node(&draft.path(), &group).map_err(failed)?;
        let create = |number: usize| {
            let path = draft.path().join(number.to_string());
            ShardedArray::create(path, levels[number].clone()).map_err(failed)
        };
        let marks = progress_marks(&levels);
        let mut report = |number: usize, fraction: f64| {
            progress(marks[number] + fraction * (marks[number + 1] - marks[number]))
        };

        let mut fine = create(0)?;
        Scan { volume: self.source, grain: fine.chunk_shape, skips_fill: true, draft: &draft }
            .run(
                &[info.bounds()],
                |piece, voxels| fine.write(piece, voxels).map_err(failed),
                |fraction| report(0, fraction),
            )?;
        for number in 1..levels.len() {
            let mut coarse = create(number)?;
            // A shard is 8 chunks long, and a chunk at most doubles, so shards hold whole grains.
            let [_, z, y, x] = coarse.chunk_shape.map(|length| 2 * length);
            let volume = &Volume::open(&fine.path)?;
            let store = |piece: Block, voxels: &[u8]| -> Result<(), E> {
                let [channel, z, y, x] = piece.origin;
                let half = Block::new([channel, z / 2, y / 2, x / 2], halved(piece.shape));
                let voxels = halve(piece.shape, voxels)?;
                if voxels.len() != half.voxels() * info.data_type.size() {
                    let (shape, bytes) = (piece.shape, voxels.len());
                    return Err(draft
                        .refusal(format!("{shape:?} halved is not {bytes} bytes"))
                        .into());
                }
                Ok(coarse.write(half, &voxels).map_err(failed)?)
            };
            let scan = Scan { volume, grain: [1, z, y, x], skips_fill: true, draft: &draft };
            scan.run(&fine.occupied(), store, |fraction| report(number, fraction))?;
            fine = coarse;
        }
        Ok(draft.publish()?)
    }

    fn layouts(&self) -> Result<Vec<Layout>, String> {
        let finest = Layout::of(self.source.info());
        finest.check(MAX_BYTES)?;
        let mut levels: Vec<Layout> = iter::successors(Some(finest), |level| {
            let shape = halved(level.shape);
            (shape != level.shape).then(|| Layout { shape, ..level.clone() })
        })
        .collect();
        let is_one_chunk =
            |level: &Layout| (1..4).all(|axis| level.shape[axis] <= chunk_shape(level.shape)[axis]);
        let count = self
            .levels
            .unwrap_or_else(|| 1 + levels.iter().take_while(|level| !is_one_chunk(level)).count());
        if !(1..=levels.len()).contains(&count) {
            let (lengths, most) = (levels[0].lengths(), levels.len());
            return Err(format!("a pyramid of {lengths:?} has 1 to {most} levels, not {count}"));
        }
        levels.truncate(count);
        Ok(levels)
    }
}

fn halved(shape: [usize; 4]) -> [usize; 4] {
    from_fn(|axis| if axis == 0 { shape[0] } else { shape[axis].div_ceil(2) })
}

/// The fraction of the work that is done before each level, and then 1.
fn progress_marks(levels: &[Layout]) -> Vec<f64> {
    let size = |level: &Layout| level.bytes().max(1) as f64;
    let mut marks = vec![0.0, size(&levels[0])];
    for finer in &levels[..levels.len() - 1] {
        marks.push(marks[marks.len() - 1] + HALVING_COST * size(finer));
    }
    marks.iter().map(|mark| mark / marks[levels.len()]).collect()
}
