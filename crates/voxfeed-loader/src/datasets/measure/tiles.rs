//! How the stored voxels of a case are cut into the tiles that are measured.

use std::{iter, sync::Arc};

use voxfeed_io::{Block, Inflation, Placement, Reader, Volume};
use voxfeed_ops::{
    Crop,
    loading::{Band, SharedGrid},
    sampler::Values,
};

use crate::{Result, datasets::Case};

/// The most values in one launch.
pub(super) const LAUNCH_VALUES: usize = 1 << 23;

/// A box of one band. Bands are measured apart, as each has voxels of its own.
pub(super) struct Tile {
    pub image: Crop,
    pub mask: Option<Crop>,
    /// The number of the band's first channel in the image.
    pub first_channel: usize,
    /// They keep compressed scans in memory until their last tile is counted.
    pub inflations: Arc<[Inflation]>,
    /// Its values, or its share of those scans in values of two bytes if that is more.
    pub cost: usize,
}

impl Tile {
    /// The tiles of `case`. `reader` starts to inflate a band when its first tile is taken.
    pub fn all_of<'a>(
        case: &'a Case,
        mask: Option<&str>,
        reader: &'a Reader,
    ) -> Result<impl Iterator<Item = Self> + use<'a>> {
        let mask = match mask.map(|name| case.stored_mask(name)).transpose()? {
            // Where a mask ends, it must have an id that does not count.
            Some((volume, at)) if volume.info().ignored_id().is_none() => {
                Some((volume.with_fill_id(0)?, at))
            }
            Some((volume, at)) => Some((volume.clone(), at)),
            None => None,
        };
        let mut channels = 0;
        Ok(case.stored_bands().flat_map(move |(volume, alignment, region)| {
            let on_band = |(mask, in_mask): (Volume, Placement)| {
                let placement = in_mask.of_frame(Placement::IDENTITY.relative_to(alignment));
                let is_flat = mask.info().axes.spatial_rank() == 2;
                (mask, if is_flat { placement.flattened() } else { placement })
            };
            let first_channel = channels;
            channels += volume.info().shape[0];
            Self::of_band(volume, region, mask.clone().map(on_band), first_channel, reader)
        }))
    }

    /// The tiles of a `region` of `volume`. `mask` comes with where that volume's voxels lie in it.
    fn of_band(
        volume: &Volume,
        region: Block,
        mask: Option<(Volume, Placement)>,
        first_channel: usize,
        reader: &Reader,
    ) -> impl Iterator<Item = Self> {
        let read = iter::once(volume).chain(mask.as_ref().map(|mask| &mask.0));
        let inflations: Arc<[_]> = read.filter_map(|it| reader.inflate(it)).collect();
        let held = inflations.iter().map(Inflation::bytes).sum::<usize>() as f64 / 2.0;
        let channels = volume.info().shape[0];
        let cost_per_voxel = (held / region.voxels() as f64).max(channels as f64);

        let ([_, origin @ ..], [_, shape @ ..]) = (region.origin, region.shape);
        let grid = SharedGrid { voxel_sides: Placement::IDENTITY.axes(), region: (origin, shape) };
        let [z, y, x] = tile_shape(shape, channels);
        region.split([1, z, y, x]).map(move |block| {
            let ([_, origin @ ..], [_, shape @ ..]) = (block.origin, block.shape);
            Self {
                image: Crop::of_block(volume, block),
                mask: mask
                    .as_ref()
                    .map(|(mask, at)| grid.crop([Band::new(mask, *at)], origin, shape)),
                first_channel,
                inflations: Arc::clone(&inflations),
                cost: (cost_per_voxel * block.voxels() as f64) as usize,
            }
        })
    }

    /// Tiles of one kind can share a launch.
    pub fn kind(&self) -> impl PartialEq + use<> {
        let mask = self.mask.as_ref().map(|mask| (mask.shape(), mask.volume().info().data_type));
        (
            self.image.shape(),
            exact_values(self.image.volume()),
            self.first_channel,
            mask,
            self.ignored_id(),
        )
    }

    /// The id besides 0 at which the mask lets no voxel count.
    pub fn ignored_id(&self) -> i64 {
        self.mask.as_ref().and_then(|mask| mask.volume().info().ignored_id()).unwrap_or(0)
    }
}

/// A ZYX shape of tiles for a box of `lengths`. It is a power of two along each axis that is cut,
/// as chunks mostly are.
pub(in crate::datasets) fn tile_shape(lengths: [usize; 3], channels: usize) -> [usize; 3] {
    let mut tile = lengths.map(|length| length.max(1));
    let values = |tile: [usize; 3]| tile.into_iter().fold(channels, usize::saturating_mul);
    while values(tile) > LAUNCH_VALUES && tile != [1; 3] {
        let longest = (0..3).rev().max_by_key(|&axis| tile[axis]).unwrap_or_default();
        tile[longest] = tile[longest].next_power_of_two() / 2;
    }
    tile
}

/// The narrowest floats that hold the values of `volume`.
pub(in crate::datasets) fn exact_values(volume: &Volume) -> Values {
    let info = volume.info();
    if info.data_type.is_wider_than_f32() || info.scaling.is_some() {
        Values::Wide
    } else {
        Values::Float
    }
}
