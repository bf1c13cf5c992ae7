//! Streams a volume into a sparse grid, one cell of whole chunks at a time.

use std::{array::from_fn, collections::BTreeSet, ops::ControlFlow};

use cubecl::prelude::Client;
use itertools::iproduct;
use voxfeed_io::{ArrayInfo, Block, ErrorKind, Reader, Scaling, Volume};
use voxfeed_kernels::{DeviceArray, Scratch, Selection, scan, sparse::SparseGrid};

use crate::{
    Error, Result,
    image::{element_type, word_of},
};

/// A cell is worth a wait for the device, yet small beside the memory.
const LEAST_CELL_VOXELS: usize = 1 << 22;
const MOST_CELL_VOXELS: usize = 1 << 26;
const MAX_LENGTH: usize = 1 << 23;

pub(super) fn read_grid(
    client: &Client,
    volume: &Volume,
    selection: Selection,
    mut progress: impl FnMut(f64) -> ControlFlow<()>,
) -> Result<SparseGrid> {
    let volume = volume.with_mask_as_nodata();
    let (info, reader) = (volume.info(), Reader::builder().build()?);
    let location = &info.location;
    let refusal =
        |kind, reason: &str| Error::from(voxfeed_io::Error::new(kind, reason).at(location));
    let mut report =
        |done| progress(done).continue_value().ok_or_else(|| Error::interrupted(location));
    if info.shape[0] != 1 {
        let reason = format!("a sparse mask has one channel, not {}", info.shape[0]);
        return Err(refusal(ErrorKind::InvalidInput, &reason));
    }
    if info.shape.iter().any(|&length| length > MAX_LENGTH) {
        return Err(refusal(
            ErrorKind::OverLimit,
            "an axis is longer than a sparse mask's limit of 2^23",
        ));
    }
    let element = element_type(info.data_type)?;
    let selection = match (selection, info.scaling) {
        (_, None) => selection,
        (Selection::Above(threshold), Some(Scaling { scale, offset })) if scale > 0.0 => {
            Selection::Above((threshold - offset) / scale)
        }
        _ => {
            return Err(refusal(
                ErrorKind::Unsupported,
                "of scaled values, a sparse mask takes only those above a threshold, under a positive scale",
            ));
        }
    };
    let nodata = info.nodata.as_ref().map(|voxel| word_of(info.data_type, voxel));
    let selection = nodata.map_or(selection, |nodata| selection.without(nodata));
    let upload = |[c, z, y, x]: [usize; 4], voxels: &[u8]| {
        DeviceArray::upload(client, element, [1, c, z, y, x], voxels)
    };

    let cell = cell_shape(info);
    let (mut origins, mut absent) = (BTreeSet::new(), info.bounds().voxels());
    for chunk in reader.stored_chunks(volume) {
        let chunk = chunk?;
        origins.extend(cells_under(chunk, cell));
        absent -= chunk.voxels();
        report(0.0)?;
    }
    if absent > 0 && is_selected(&upload([1; 4], &info.fill)?, selection)? {
        if absent > 1 << 31 {
            return Err(refusal(
                ErrorKind::OverLimit,
                "its fill value is selected, in more than the limit of 2^31 voxels",
            ));
        }
        origins.extend(cells_under(info.bounds(), cell));
    }

    let mut builder = SparseGrid::builder(client);
    for (number, &[z, y, x]) in origins.iter().enumerate() {
        let origin = [0, z, y, x];
        let shape = from_fn(|axis| cell[axis].min(info.shape[axis] - origin[axis]));
        let voxels = reader.read(volume, Block::new(origin.map(|at| at as i64), shape))?;
        builder.add_boxes(&upload(shape, &voxels)?, selection, &[[z, y, x].map(|at| at as i32)])?;
        report((number + 1) as f64 / origins.len() as f64)?;
    }
    Ok(builder.build()?)
}

/// Follows the chunks, so that few are decoded twice. Each length is a multiple of a leaf's.
fn cell_shape(info: &ArrayInfo) -> [usize; 4] {
    let voxels =
        |cell: [usize; 4]| Block::new([0; 4], from_fn(|a| cell[a].min(info.shape[a]))).voxels();
    let mut cell =
        from_fn(|axis| info.chunk_shape[axis].min(info.shape[axis]).max(1).next_multiple_of(8));
    while voxels(cell) < LEAST_CELL_VOXELS
        && let Some(axis) = (1..4).filter(|&a| cell[a] < info.shape[a]).min_by_key(|&a| cell[a])
    {
        cell[axis] *= 2;
    }
    while voxels(cell) > MOST_CELL_VOXELS
        && let Some(axis) = (1..4).rev().max_by_key(|&axis| cell[axis])
    {
        cell[axis] = (cell[axis] / 2).next_multiple_of(8);
    }
    cell
}

/// The ZYX origins of the cells that `block` touches.
fn cells_under(block: Block, cell: [usize; 4]) -> impl Iterator<Item = [usize; 3]> {
    let [_, z, y, x] = from_fn(|axis| {
        let first = block.origin[axis] as usize;
        (first - first % cell[axis]..first + block.shape[axis]).step_by(cell[axis])
    });
    iproduct!(z, y, x).map(Into::into)
}

fn is_selected(voxel: &DeviceArray, selection: Selection) -> Result<bool> {
    let client = voxel.client();
    let (index, mut scratch) =
        (DeviceArray::list(client, 1)?, Scratch::new(client, scan::scratch_bytes(1))?);
    Ok(scan::compact(voxel, selection, &index, &mut scratch)?.read()? == 1)
}
