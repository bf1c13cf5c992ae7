//! The type in which a crop's voxels are sampled, and what is then known of them.

use voxfeed_io::{Placement, Scaling, Volume};
use voxfeed_kernels::sample::{Rescaling, Tent};

use super::{Crop, Geometry, IDENTITY, frame};
use crate::{
    Interpolation,
    image::{SampleMetadata, VoxelShape},
};

/// The type that sampled voxels come in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Values {
    /// `f32`, scaled as the file says and with each crop's interpolation. A missing voxel is NaN,
    /// and enters no blend.
    Float,
    /// `f64`, with each crop's interpolation. A pipeline rounds these only once it has normalised
    /// them, and gives `f32`.
    Wide,
    /// The stored numbers, from the nearest voxel. Neither a scaling nor a
    /// [mask](voxfeed_io::Volume::with_mask_as_nodata) is applied.
    Stored,
    /// Exact ids from the nearest voxel: `i32` if that holds the stored type and the fill id, or
    /// else `i64`. `u64` stays `u64`. A missing voxel has the fill id.
    Label,
}

impl Values {
    /// Whether these are intensities, which are scaled and blended.
    pub(crate) fn are_real(self) -> bool {
        matches!(self, Self::Float | Self::Wide)
    }
}

impl Crop {
    /// Whether the crop has values that `f32` would round before a step could normalise them.
    pub(crate) fn is_wide(&self) -> bool {
        self.bands().any(|band| {
            let is_wide = band.counts_as_wide || band.volume.info().data_type.is_wider_than_f32();
            is_wide && band.rescalings.is_none()
        })
    }

    pub(crate) fn tent(&self, values: Values) -> Option<Tent> {
        self.tent.filter(|_| values.are_real() && self.interpolation == Interpolation::Linear)
    }

    /// What normalises the stored numbers of `channel`, with the file's own scaling folded in.
    pub(crate) fn rescaling(&self, values: Values, channel: usize) -> Option<Rescaling> {
        let of_values = self.rescalings.as_ref().filter(|_| values.are_real())?[channel];
        let Some(Scaling { scale, offset }) = self.volume.info().scaling else {
            return Some(of_values);
        };
        let stored = |value: f64| (value - offset) / scale;
        Some(Rescaling {
            centre: stored(of_values.centre),
            gain: of_values.gain * scale,
            background: of_values.background.map(stored),
            ..of_values
        })
    }

    /// The volume whose bricks give these `values`. Only the stored numbers ignore a mask.
    pub(crate) fn source(&self, values: Values) -> &Volume {
        if values == Values::Stored { &self.volume } else { self.volume.with_mask_as_nodata() }
    }

    pub(crate) fn metadata(&self, values: Values) -> SampleMetadata {
        let info = self.volume.info();
        let nodata = info.nodata.as_ref().filter(|_| values == Values::Stored);
        let is_plain_mask = self.pads_with_zero && info.fill_id.is_none();
        let has_ids = !info.data_type.is_float() && !is_plain_mask;
        let keeps_range = |band: &Self| {
            let own = band.volume.info();
            let is_converted = own.scaling.is_some() || band.rescalings.is_some();
            own.data_type == info.data_type && (!is_converted || values == Values::Stored)
        };
        SampleMetadata {
            voxel: self.voxel_shape(),
            stored: self.bands().all(keeps_range).then_some(info.data_type),
            nodata: nodata.map(|voxel| info.data_type.float_of(voxel)),
            fill_id: if has_ids { info.padding_id() } else { 0 },
            ignores_fill: has_ids && info.ignored_id().is_some(),
        }
    }

    fn voxel_shape(&self) -> VoxelShape {
        let info = self.volume.info();
        let own = || match &self.geometry {
            Geometry::Surface(window) => VoxelShape::of_sides(
                Placement::upright([window.layers.step, 1.0, 1.0], [0.0; 3]).axes(),
            ),
            _ => {
                let world = frame([0.0; 3], info.in_space.unwrap_or(info.in_level_0).axes());
                let (_, mut axes) = self.in_voxels().ok().flatten().unwrap_or(([0.0; 3], IDENTITY));
                if self.rank == 2 {
                    axes[0] = [0.0; 3];
                }
                VoxelShape::of_sides(axes.map(|axis| world.apply(axis)))
            }
        };
        self.on_grid.as_ref().map_or_else(own, |grid| grid.voxel)
    }
}
