//! The pass over a volume of labels that counts its classes, cell by cell.

use itertools::Itertools;
use voxfeed_io::{Block, Reader, Volume};
use voxfeed_kernels::labels::count_matches;
use voxfeed_ops::{Bytes, Crop, sampler::Values};

use super::{Cell, Class, reservoir::Reservoir};
use crate::{Result, error::ensure, sample::Derivation};

/// The most cells of all classes together. While the index is built, a cell takes about 120 bytes.
const MAX_CELLS: usize = 1 << 18;
const CELLS_AT_ONCE: usize = 512;

pub(in crate::datasets) fn check_labels(labels: &Volume) -> Result<()> {
    let info = labels.info();
    ensure(!info.data_type.is_float() && info.shape[0] == 1, || {
        let (location, channels, data_type) = (&info.location, info.shape[0], info.data_type);
        format!(
            "{location}: to find a class in it, it needs 1 channel of integers, not {channels} of {data_type}; save colours or one-hot channels as ids"
        )
    })?;
    Ok(info.check_holds_ids()?)
}

/// The cells of `class`, counted through a loader's caches unless an earlier run has kept them.
pub(in crate::datasets) fn cells_of(
    labels: &Volume,
    class: Class,
    derivation: &Derivation,
) -> Result<Vec<Cell>> {
    let counted = labels.with_mask_as_nodata();
    let matcher = class.matcher(counted);
    derivation.kept(&format!("cells of {class}"), || {
        let count = |crops: &[Crop]| {
            derivation.reduce(crops, Values::Stored, move |ids| count_matches(ids, &[matcher]))
        };
        Ok(tally(counted, 1, &derivation.reader, count)?.remove(0).1)
    })
}

/// For each of so many `classes`, its number of voxels and its cells. `count` is given equally
/// shaped crops, and has a `u32` for each class in each.
pub(super) fn tally(
    labels: &Volume,
    classes: usize,
    reader: &Reader,
    mut count: impl FnMut(&[Crop]) -> Result<Bytes>,
) -> Result<Vec<(u64, Vec<Cell>)>> {
    let mut count = |cells: &[Block]| -> Result<Vec<u32>> {
        let crops = cells.iter().map(|&cell| Crop::of_block(labels, cell)).collect_vec();
        Ok(bytemuck::pod_collect_to_vec(&count(&crops)?))
    };
    let info = labels.info();
    let mut tallies = (0..classes).map(|_| (0, Reservoir::new(MAX_CELLS / classes))).collect_vec();
    let is_fill_counted = count(&[Block::new([0, -1, -1, -1], [1; 4])])?.contains(&1);
    let chunks: Box<dyn Iterator<Item = _>> = match is_fill_counted {
        // A file gives the same cells, and so the same crops, from a disk and from a server.
        _ if info.is_contiguous => Box::new(std::iter::once(Ok(info.bounds()))),
        true => Box::new(info.bounds().split(info.chunk_shape).map(Ok)),
        false => Box::new(reader.stored_chunks(labels)),
    };
    let cell_shape = if info.shape[1] == 1 { [1, 1, 128, 128] } else { [1, 32, 32, 32] };
    let cells = chunks.map_ok(|chunk| chunk.split(cell_shape)).flatten_ok();
    for cells in &cells.chunks(CELLS_AT_ONCE) {
        let cells: Vec<Block> = cells.try_collect()?;
        for cells in cells.into_iter().into_group_map_by(|cell| cell.shape).into_values() {
            for (cell, counts) in cells.iter().zip(count(&cells)?.chunks(classes)) {
                let ([_, origin @ ..], [_, shape @ ..]) =
                    (cell.origin, cell.shape.map(|n| n as u8));
                for ((total, kept), &count) in tallies.iter_mut().zip(counts) {
                    *total += u64::from(count);
                    if count > 0 {
                        kept.offer(Cell { origin, shape, voxels: count.into() });
                    }
                }
            }
        }
    }
    Ok(tallies.into_iter().map(|(voxels, kept)| (voxels, kept.finish())).collect())
}
