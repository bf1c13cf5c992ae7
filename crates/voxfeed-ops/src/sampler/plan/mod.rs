//! Turns crops into tiles and the bricks that they need. This is pure, and runs on any thread.

mod fold;
mod parts;
mod tiling;
mod touched_bricks;

pub(super) use fold::Routes;
pub(crate) use fold::{Fields, Fold};
use itertools::{Itertools, iproduct};
pub(super) use parts::Part;
use voxfeed_io::{ArrayInfo, Block, DataType, Volume};
use voxfeed_kernels::DeviceArray;

use self::{parts::PartsBuilder, tiling::tile_shape};
use super::brick::brick_shape;
use crate::{
    Crop, Error, Interpolation, Result,
    crop::{Values, encloses},
    image::{ImageMetadata, ImageSpec},
};

/// The most pixels of surfaces and listed points in a batch. Each takes up to 48 bytes of the plan.
const MAX_RAYS: usize = 1 << 25;
/// The most rays, and the most bricks, of a light plan.
const MAX_LIGHT_ITEMS: usize = 1 << 15;
const MAX_LIGHT_BYTES: usize = 4 << 20;

/// Makes [`ReadPlan`]s for one [`Queue`](super::Queue).
#[derive(Clone, Copy, Debug)]
pub struct Planner {
    /// The number of pages in the cache.
    pub(super) capacity: usize,
}

/// A checked request for one array of a batch: its tiles, and the bricks that they need.
#[derive(Debug)]
pub struct ReadPlan {
    pub(super) output: PlannedImage,
    /// One part, unless the request needs more bricks than the cache holds.
    pub(super) parts: Vec<Part>,
    rays: usize,
}

/// The image that a plan makes, and what the plan's parts share.
#[derive(Debug)]
pub(super) struct PlannedImage {
    pub spec: ImageSpec,
    pub values: Values,
    pub metadata: ImageMetadata,
    /// Whether the image is known to have missing voxels. NaNs among the stored ones show only in
    /// their bricks.
    pub has_missing: bool,
    pub has_holes: bool,
    /// Those of each band, if any sample follows one.
    pub routes: Vec<Routes>,
}

impl PlannedImage {
    /// Adds the routes of `crops`, and gives the number of each sample's, if it has a crop.
    fn add_routes(&mut self, fold: &Fold, crops: &[Option<&Crop>]) -> Result<Vec<Option<usize>>> {
        let kind = |crop: &Option<&Crop>| crop.map(|crop| fold.only_shifts(crop)).transpose();
        let (kinds, first): (Vec<_>, _) =
            (crops.iter().map(kind).try_collect()?, self.routes.len());
        let present = kinds.iter().flatten().copied().unique().collect_vec();
        for &kind in &present {
            let alike =
                crops.iter().zip(&kinds).map(|(crop, own)| crop.filter(|_| *own == Some(kind)));
            self.routes.push(Routes::new(fold, &alike.collect_vec(), kind, self.values)?);
        }
        let number = |kind| Some(first + present.iter().position(|&it| Some(it) == kind)?);
        Ok(kinds.into_iter().map(number).collect())
    }
}

impl ReadPlan {
    pub(crate) fn has_missing(&self) -> bool {
        self.output.has_missing
    }

    /// Whether the plan keeps no more than a few megabytes alive, with the arrays in memory that it reads.
    pub fn is_light(&self) -> bool {
        let bricks: usize = self.parts.iter().map(|part| part.bricks.len()).sum();
        let volumes = self.parts.iter().flat_map(|part| part.volumes.values());
        let bytes = volumes.map(Volume::resident_bytes).fold(0, usize::saturating_add);
        self.rays.max(bricks) <= MAX_LIGHT_ITEMS && bytes <= MAX_LIGHT_BYTES
    }

    /// The size of the image that the plan makes.
    pub fn output_bytes(&self) -> usize {
        self.output.spec.bytes()
    }
}

impl Planner {
    /// Plans sampling `crops`, which must agree in shape and channels, into one batch.
    ///
    /// # Errors
    ///
    /// If there is no crop, the crops disagree, a position is not finite, or the batch is past a
    /// limit.
    pub fn plan(self, crops: &[Crop], values: Values) -> Result<ReadPlan> {
        self.plan_folded(crops, values, None)
    }

    /// Plans the batch that `fold` makes of the crops, which are then affine.
    pub(crate) fn plan_folded(
        self,
        crops: &[Crop],
        values: Values,
        fold: Option<&Fold>,
    ) -> Result<ReadPlan> {
        let spec = describe_output(crops, values)?;
        let spec = fold.map_or(spec, |fold| spec.with_lengths(fold.lengths()));
        DeviceArray::checked_len(spec.axes)?;
        let rays = crops.iter().map(Crop::rays).fold(0, usize::saturating_add);
        if rays > MAX_RAYS {
            let reason = "a batch has more than the limit of 2^25 surface pixels and points";
            return Err(Error::OverLimit(reason.into()));
        }
        let has_floats = spec.data_type.is_float() && values != Values::Stored;
        let has_nodata = |band: &Crop| band.volume.info().marks_missing();
        let mut output = PlannedImage {
            spec,
            values,
            metadata: crops.iter().map(|crop| crop.metadata(values)).collect(),
            has_missing: has_floats && crops.iter().flat_map(Crop::bands).any(has_nodata),
            has_holes: false,
            routes: Vec::new(),
        };
        let mut parts = PartsBuilder::new(self.capacity);
        let mut first_channels = vec![0; crops.len()];
        for number in 0.. {
            let bands = crops.iter().map(|crop| crop.bands().nth(number)).collect_vec();
            if bands.iter().all(Option::is_none) {
                break;
            }
            self.plan_bands(&bands, &first_channels, fold, &mut output, &mut parts)?;
            for (first, band) in first_channels.iter_mut().zip(bands) {
                *first += band.map_or(0, |band| band.volume.info().shape[0]);
            }
        }
        output.has_missing |= output.has_holes;
        let parts = if spec.axes.contains(&0) { Vec::new() } else { parts.finish() };
        Ok(ReadPlan { output, parts, rays })
    }

    /// Plans at most one band of each sample, which goes to the output from its first channel on.
    fn plan_bands(
        self,
        bands: &[Option<&Crop>],
        first_channels: &[usize],
        fold: Option<&Fold>,
        output: &mut PlannedImage,
        parts: &mut PartsBuilder,
    ) -> Result<()> {
        let (values, [_, all_channels, depth, height, width]) = (output.values, output.spec.axes);
        let interpolation = |crop: &Crop| {
            if values.are_real() { crop.interpolation } else { Interpolation::Nearest }
        };
        let lattice = |(sample, band): (usize, &Option<&Crop>)| -> Result<_> {
            let Some(crop) = band else { return Ok(None) };
            let lattice = match fold {
                Some(fold) => fold
                    .shortcut(sample, crop)?
                    .map_or(Ok(None), |it| it.lattice(interpolation(crop))),
                None => crop.lattice(interpolation(crop)),
            }?;
            Ok(lattice.map(|it| crop.tent(values).map_or(it, |tent| it.under(tent))))
        };
        let lattices: Vec<_> = bands.iter().enumerate().map(lattice).try_collect()?;
        if output.spec.axes.contains(&0) {
            return Ok(());
        }
        let pairs = || bands.iter().copied().zip(lattices.iter().copied());
        let routed = pairs().map(|(band, lattice)| band.filter(|_| lattice.is_none()));
        let route_numbers = match fold {
            Some(fold) => output.add_routes(fold, &routed.collect_vec())?,
            None => vec![None; bands.len()],
        };

        let tiled = pairs().filter_map(|(band, it)| Some((it?, brick_shape(band?.source(values)))));
        // One page goes to the brick of fill values.
        let capacity = self.capacity - 1;
        let tile =
            tile_shape([depth, height, width], &tiled.collect_vec(), all_channels, capacity)?;
        for (sample, (band, lattice)) in pairs().enumerate() {
            let Some(crop) = band else { continue };
            let volume = crop.source(values);
            let (info, brick) = (volume.info(), brick_shape(volume));
            let (channels, first_channel) = (info.shape[0], first_channels[sample]);
            let stays_inside = lattice.is_some_and(|it| encloses(crop.array_bounds(), it.voxels()));
            output.has_missing |= !stays_inside && info.data_type.any_not_finite(&info.fill);
            if let Some(lattice) = lattice {
                let validity = crop.validity(values, Some(lattice.voxels()), false);
                let whole = Block::new([0; 4], [channels, depth, height, width]);
                for piece in whole.split([1, tile[0], tile[1], tile[2]]) {
                    let [channel, z, y, x] = piece.origin.map(|index| index as usize);
                    parts.add_lattice(
                        (volume, channel),
                        lattice.part([z, y, x], tile),
                        [sample, first_channel + channel, z, y, x],
                        crop.in_channel(validity, values, channel),
                    )?;
                }
            } else if let Some(number) = route_numbers[sample] {
                let routes = &output.routes[number];
                for mut routed in routes.routed_tiles(sample, crop, values, brick, capacity)? {
                    for channel in 0..channels {
                        let tile = &mut routed.tile;
                        tile.position[1] = first_channel + channel;
                        tile.validity = crop.in_channel(tile.validity, values, channel);
                        parts.add_route((volume, channel), &routed, number)?;
                    }
                }
            } else {
                crop.trace(interpolation(crop), |rays| {
                    let has_holes = values.are_real() && rays.has_holes();
                    output.has_holes |= has_holes;
                    let validity = crop.validity(values, None, has_holes);
                    iproduct!(rays.tiles(brick), 0..channels).try_for_each(|(tile, channel)| {
                        parts.add_rays(volume, &tile, [sample, channel], validity.as_ref())
                    })
                })?;
            }
        }
        Ok(())
    }
}

pub(crate) fn describe_output(crops: &[Crop], values: Values) -> Result<ImageSpec> {
    let invalid = |message| Err(Error::Invalid(message));
    let Some(first) = crops.first() else {
        return invalid("a batch needs at least one crop".into());
    };
    let shape_of = |crop: &Crop| [crop.channels(), crop.shape[0], crop.shape[1], crop.shape[2]];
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
    Ok(ImageSpec { axes, rank: first.rank, data_type: output_type(crops, values)?, is_open: false })
}

fn output_type(crops: &[Crop], values: Values) -> Result<DataType> {
    use DataType::{F32, F64, I8, I16, I32, I64, U32, U64};

    let infos = || crops.iter().flat_map(Crop::bands).map(|band| band.volume.info());
    let stored = || infos().map(|info| info.data_type);
    let any_of = |types: &[DataType]| stored().any(|data_type| types.contains(&data_type));
    let no_common_type =
        || Error::Invalid(format!("one batch cannot hold {}", stored().unique().join(" and ")));
    let fill_ids = || infos().filter_map(|info| info.fill_id);
    match values {
        Values::Float => Ok(F32),
        Values::Wide => Ok(F64),
        Values::Stored => stored().all_equal_value().map_err(|_| no_common_type()),
        Values::Label => {
            infos().try_for_each(ArrayInfo::check_holds_ids)?;
            if any_of(&[U64]) {
                return if any_of(&[I8, I16, I32, I64]) { Err(no_common_type()) } else { Ok(U64) };
            }
            let is_wide = any_of(&[U32, I64]) || fill_ids().any(|id| i32::try_from(id).is_err());
            Ok(if is_wide { I64 } else { I32 })
        }
    }
}
