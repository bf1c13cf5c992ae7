//! Turns crops into tiles and the bricks that they need. This is pure, and runs on any thread.

use itertools::{Itertools, iproduct};
use voxfeed_io::{Block, DataType};
use voxfeed_kernels::DeviceArray;

use super::{
    parts::{Part, PartsBuilder, brick_shape},
    tiling::tile_shape,
};
use crate::{Crop, Error, Interpolation, Result, form::Form};

/// The most pixels of surfaces and listed points in a batch. Each takes up to 48 bytes of the plan.
const MAX_RAYS: usize = 1 << 25;

/// The type that sampled voxels come in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Values {
    /// `f32`, with each crop's interpolation.
    Float,
    /// The stored type, from the nearest voxel.
    Stored,
    /// Exact ids from the nearest voxel: `i32` if that holds the stored type, or else `i64`. `u64` stays `u64`.
    Label,
}

/// Makes [`Plan`]s for one [`Queue`](super::Queue).
#[derive(Clone, Copy, Debug)]
pub struct Planner {
    /// The pages of the cache.
    pub(super) capacity: usize,
}

/// A checked request for one array of a batch.
#[derive(Debug)]
pub struct Plan {
    pub(super) output: Form,
    /// One part, unless the request needs more bricks than the cache holds.
    pub(super) parts: Vec<Part>,
}

impl Plan {
    /// The size of the image that it makes.
    pub fn output_bytes(&self) -> usize {
        self.output.bytes()
    }
}

impl Planner {
    /// Plans sampling `crops`, which must agree in shape and channels, into one batch.
    pub fn plan(self, crops: &[Crop], values: Values) -> Result<Plan> {
        let output = describe_output(crops, values)?;
        let voxels = DeviceArray::checked_len(output.axes)?;
        if crops.iter().map(Crop::rays).fold(0, usize::saturating_add) > MAX_RAYS {
            let reason = "a batch has more than the limit of 2^25 surface pixels and points";
            return Err(Error::Invalid(reason.into()));
        }
        let interpolation = |crop: &Crop| match values {
            Values::Float => crop.interpolation,
            _ => Interpolation::Nearest,
        };
        let lattices: Vec<_> =
            crops.iter().map(|crop| crop.lattice(interpolation(crop))).try_collect()?;
        if voxels == 0 {
            return Ok(Plan { output, parts: Vec::new() });
        }

        let [_, channels, depth, height, width] = output.axes;
        let with_brick =
            |(crop, lattice): (&Crop, &Option<_>)| Some(((*lattice)?, brick_shape(&crop.volume)));
        let tiled: Vec<_> = crops.iter().zip(&lattices).filter_map(with_brick).collect();
        // One page goes to the brick of fill values.
        let tile = tile_shape([depth, height, width], &tiled, channels, self.capacity - 1)?;
        let mut parts = PartsBuilder::new(self.capacity);
        for (sample, (crop @ Crop { volume, .. }, lattice)) in
            crops.iter().zip(lattices).enumerate()
        {
            let Some(lattice) = lattice else {
                crop.trace(interpolation(crop), |rays| {
                    iproduct!(rays.tiles(brick_shape(volume)), 0..channels).try_for_each(
                        |(tile, channel)| parts.add_rays(volume, &tile, [sample, channel]),
                    )
                })?;
                continue;
            };
            let whole = Block::new([0; 4], [channels, depth, height, width]);
            for piece in whole.split([1, tile[0], tile[1], tile[2]]) {
                let [channel, z, y, x] = piece.origin.map(|index| index as usize);
                parts.add_lattice(
                    volume,
                    lattice.part([z, y, x], tile),
                    [sample, channel, z, y, x],
                )?;
            }
        }
        Ok(Plan { output, parts: parts.finish() })
    }
}

pub(crate) fn describe_output(crops: &[Crop], values: Values) -> Result<Form> {
    let invalid = |message| Err(Error::Invalid(message));
    let Some(first) = crops.first() else {
        return invalid("a batch needs at least one crop".into());
    };
    let shape_of =
        |crop: &Crop| [crop.volume.info().shape[0], crop.shape[0], crop.shape[1], crop.shape[2]];
    for crop in crops {
        let info = crop.volume.info();
        if crop.rank != info.axes.spatial_rank() {
            return invalid(format!(
                "{}: a {}D crop of an array with axes {}",
                info.location,
                crop.rank,
                info.axes.letters()
            ));
        }
        if (crop.rank, shape_of(crop)) != (first.rank, shape_of(first)) {
            return invalid(format!(
                "the crops of a batch must agree in channels and shape, but are {:?} and {:?}",
                first.shape(),
                crop.shape()
            ));
        }
    }
    let [channels, depth, height, width] = shape_of(first);
    let axes = [crops.len(), channels, depth, height, width];
    Ok(Form { axes, rank: first.rank, data_type: output_type(crops, values)?, is_open: false })
}

fn output_type(crops: &[Crop], values: Values) -> Result<DataType> {
    use DataType::{F32, I8, I16, I32, I64, U32, U64};

    let stored = || crops.iter().map(|crop| crop.volume.info().data_type);
    let any_of = |types: &[DataType]| stored().any(|data_type| types.contains(&data_type));
    let no_common_type =
        || Error::Invalid(format!("one batch cannot hold {}", stored().unique().join(" and ")));
    match values {
        Values::Float => Ok(F32),
        Values::Stored => stored().all_equal_value().map_err(|_| no_common_type()),
        Values::Label => {
            match crops.iter().map(|crop| crop.volume.info()).find(|info| info.data_type.is_float())
            {
                Some(info) => Err(Error::Invalid(format!(
                    "{}: labels must be integers, not {}",
                    info.location, info.data_type
                ))),
                None if any_of(&[U64]) && any_of(&[I8, I16, I32, I64]) => Err(no_common_type()),
                None if any_of(&[U64]) => Ok(U64),
                None if any_of(&[U32, I64]) => Ok(I64),
                None => Ok(I32),
            }
        }
    }
}
