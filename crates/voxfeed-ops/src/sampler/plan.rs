//! Turns crops into tiles and the bricks that they need. This is pure, and runs on any thread.

use itertools::{Itertools, iproduct};
use voxfeed_io::{Block, DataType};
use voxfeed_kernels::DeviceArray;

use super::{
    fold::{Fold, Routes},
    parts::{Part, PartsBuilder, brick_shape},
    tiling::tile_shape,
};
use crate::{Crop, Error, Interpolation, Result, crop::encloses, form::Form, meaning::Meaning};

/// The most pixels of surfaces and listed points in a batch. Each takes up to 48 bytes of the plan.
const MAX_RAYS: usize = 1 << 25;

/// The type that sampled voxels come in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Values {
    /// `f32`, scaled as the file says and with each crop's interpolation. A missing voxel is NaN, and enters no blend.
    Float,
    /// `f64`, with each crop's interpolation. A pipeline rounds these only once it has normalised them, and gives `f32`.
    Wide,
    /// The stored numbers, from the nearest voxel. Neither a scaling nor a [mask](voxfeed_io::Volume::with_mask_as_nodata) is applied.
    Stored,
    /// Exact ids from the nearest voxel: `i32` if that holds the stored type and the fill id, or else `i64`.
    /// `u64` stays `u64`. A missing voxel has the fill id.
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
    pub(super) output: Output,
    /// One part, unless the request needs more bricks than the cache holds.
    pub(super) parts: Vec<Part>,
}

/// What a plan makes, and what its parts share.
#[derive(Debug)]
pub(super) struct Output {
    pub form: Form,
    pub values: Values,
    pub meaning: Meaning,
    /// Whether it is known to have missing voxels. NaNs among the stored ones show only in their bricks.
    pub has_missing: bool,
    pub has_holes: bool,
    pub routes: Option<Routes>,
}

impl Plan {
    pub(crate) fn has_missing(&self) -> bool {
        self.output.has_missing
    }

    /// The size of the image that it makes.
    pub fn output_bytes(&self) -> usize {
        self.output.form.bytes()
    }
}

impl Planner {
    /// Plans sampling `crops`, which must agree in shape and channels, into one batch.
    pub fn plan(self, crops: &[Crop], values: Values) -> Result<Plan> {
        self.plan_folded(crops, values, None)
    }

    /// Plans the batch that `fold` makes of the crops, which are then affine.
    pub(crate) fn plan_folded(
        self,
        crops: &[Crop],
        values: Values,
        fold: Option<&Fold>,
    ) -> Result<Plan> {
        let form = describe_output(crops, values)?;
        let form = fold.map_or(form, |fold| form.with_lengths(fold.lengths()));
        let voxels = DeviceArray::checked_len(form.axes)?;
        if crops.iter().map(Crop::rays).fold(0, usize::saturating_add) > MAX_RAYS {
            let reason = "a batch has more than the limit of 2^25 surface pixels and points";
            return Err(Error::Invalid(reason.into()));
        }
        let interpolation = |crop: &Crop| match values {
            Values::Float | Values::Wide => crop.interpolation,
            _ => Interpolation::Nearest,
        };
        let lattice = |(sample, crop): (usize, &Crop)| match fold {
            Some(fold) => {
                fold.shortcut(sample, crop)?.map_or(Ok(None), |it| it.lattice(interpolation(crop)))
            }
            None => crop.lattice(interpolation(crop)),
        };
        let lattices: Vec<_> = crops.iter().enumerate().map(lattice).try_collect()?;
        let has_floats = form.data_type.is_float();
        let has_nodata = |crop: &Crop| crop.volume.info().marks_missing();
        let mut output = Output {
            form,
            values,
            meaning: crops.iter().map(|crop| crop.meaning(values)).collect(),
            has_missing: has_floats && values != Values::Stored && crops.iter().any(has_nodata),
            has_holes: false,
            routes: None,
        };
        if voxels == 0 {
            return Ok(Plan { output, parts: Vec::new() });
        }
        if let Some(fold) = fold.filter(|_| lattices.contains(&None)) {
            let routed = crops
                .iter()
                .zip(&lattices)
                .map(|(crop, lattice)| lattice.is_none().then_some(crop));
            output.routes = Some(Routes::new(fold, &routed.collect_vec(), values)?);
        }

        let [_, channels, depth, height, width] = form.axes;
        let with_brick = |(crop, lattice): (&Crop, &Option<_>)| {
            Some(((*lattice)?, brick_shape(crop.source(values))))
        };
        let tiled: Vec<_> = crops.iter().zip(&lattices).filter_map(with_brick).collect();
        // One page goes to the brick of fill values.
        let capacity = self.capacity - 1;
        let tile = tile_shape([depth, height, width], &tiled, channels, capacity)?;
        let mut parts = PartsBuilder::new(self.capacity);
        for (sample, (crop, lattice)) in crops.iter().zip(lattices).enumerate() {
            let volume = crop.source(values);
            let (info, brick) = (volume.info(), brick_shape(volume));
            let stays_inside = lattice.is_some_and(|it| encloses(crop.array_bounds(), it.voxels()));
            output.has_missing |= !stays_inside && info.data_type.any_not_finite(&info.fill);
            if let Some(lattice) = lattice {
                let validity = crop.validity(values, Some(lattice.voxels()), false);
                let whole = Block::new([0; 4], [channels, depth, height, width]);
                for piece in whole.split([1, tile[0], tile[1], tile[2]]) {
                    let [channel, z, y, x] = piece.origin.map(|index| index as usize);
                    let position = [sample, channel, z, y, x];
                    parts.add_lattice(volume, lattice.part([z, y, x], tile), position, validity)?;
                }
            } else if let Some(routes) = &output.routes {
                for outline in routes.outlines(sample, crop, values, brick, capacity)? {
                    (0..channels)
                        .try_for_each(|channel| parts.add_route(volume, &outline, channel))?;
                }
            } else {
                crop.trace(interpolation(crop), |rays| {
                    let has_holes = has_floats && values != Values::Stored && rays.has_holes();
                    output.has_holes |= has_holes;
                    let validity = crop.validity(values, None, has_holes);
                    iproduct!(rays.tiles(brick), 0..channels).try_for_each(|(tile, channel)| {
                        parts.add_rays(volume, &tile, [sample, channel], validity.as_ref())
                    })
                })?;
            }
        }
        output.has_missing |= output.has_holes;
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
    use DataType::{F32, F64, I8, I16, I32, I64, U32, U64};

    let stored = || crops.iter().map(|crop| crop.volume.info().data_type);
    let any_of = |types: &[DataType]| stored().any(|data_type| types.contains(&data_type));
    let no_common_type =
        || Error::Invalid(format!("one batch cannot hold {}", stored().unique().join(" and ")));
    let fill_ids = || crops.iter().filter_map(|crop| crop.volume.info().fill_id);
    match values {
        Values::Float => Ok(F32),
        Values::Wide => Ok(F64),
        Values::Stored => stored().all_equal_value().map_err(|_| no_common_type()),
        Values::Label => {
            crops.iter().try_for_each(|crop| crop.volume.info().check_holds_ids())?;
            if any_of(&[U64]) {
                return if any_of(&[I8, I16, I32, I64]) { Err(no_common_type()) } else { Ok(U64) };
            }
            let is_wide = any_of(&[U32, I64]) || fill_ids().any(|id| i32::try_from(id).is_err());
            Ok(if is_wide { I64 } else { I32 })
        }
    }
}
