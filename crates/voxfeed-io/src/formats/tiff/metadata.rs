//! What a TIFF's tags and description say of its place and its values.

use std::{array::from_fn, sync::Arc};

use tiff::{
    decoder::{IfdDecoder, ifd::Value},
    tags::Tag,
};

use super::{geo, tags::value};
use crate::{
    ArrayInfo, Placement, Result, Scaling,
    array::extra_metadata::{ExtraMetadata, StoredPlacement},
    unit_ratio,
};

const INCH: u64 = 2;
const CENTIMETRE: u64 = 3;
/// tifffile has these two beyond the standard.
const MILLIMETRE: u64 = 4;
const MICROMETRE: u64 = 5;
/// Programs write these many dots for an inch when they know nothing better.
const DEFAULT_DOTS: [f64; 3] = [1.0, 72.0, 96.0];

/// What a description says besides the order of the pages.
#[derive(Default)]
pub(super) struct PageMetadata {
    /// A voxel's ZYX sides. One of 0 is unknown.
    pub sizes: [Option<f64>; 3],
    pub units: [Option<String>; 3],
    /// The voxel that lies at the world's origin.
    pub origin: [f64; 3],
    pub time_step: Option<(f64, String)>,
    pub scaling: Option<Scaling>,
    pub channel_names: Vec<String>,
    pub extra: ExtraMetadata,
}

/// A length, with its unit if that is known.
type Side = Option<(f64, Option<String>)>;

impl PageMetadata {
    /// Completes `info`, which knows its level. `tags` are those of the first page at level 0.
    pub fn describe(&self, info: &mut ArrayInfo, tags: &mut IfdDecoder) -> Result<()> {
        let is_still_scaled = self.extra.scaled_type.as_deref() == Some(info.data_type.name());
        (info.scaling, info.time_step) = (
            self.scaling.or(self.extra.scaling.filter(|_| is_still_scaled)),
            self.time_step.clone().map(Box::new),
        );
        if self.channel_names.len() == info.shape[0] {
            info.channel_names.clone_from(&self.channel_names);
        }
        self.extra.describe_channels(info);
        geo::read_nodata(tags, info)?;

        if let Some(transform @ [x, a, b, y, c, d]) = geo::geotransform(tags)? {
            let Placement { step: [_, rows, columns], offset, .. } = info.in_level_0;
            let transform = match offset[2] == (columns - 1.0) / 2.0 {
                true => [x, a * columns, b * rows, y, c * columns, d * rows],
                false => {
                    Placement::of_geotransform(transform).of_frame(info.in_level_0).geotransform()
                }
            };
            (info.format, info.geotransform) = ("GeoTIFF", Some(transform));
            info.in_space = Some(Placement::of_geotransform(transform));
            info.locate_on_map(Arc::new(geo::keys(tags)?));
        } else {
            self.place(info, self.sides(tags));
            let extra = self.extra.clone().of_frame(Some(info.in_level_0));
            if extra.place.as_ref().is_some_and(|recorded| agrees(recorded, info)) {
                extra.give_place(info);
            }
        }
        Ok(())
    }

    /// A voxel's ZYX sides at level 0, from the description or else from the resolution.
    fn sides(&self, tags: &mut IfdDecoder) -> [Side; 3] {
        let resolution_unit = value(tags, Tag::ResolutionUnit, INCH).unwrap_or(0);
        let pixel_sizes =
            [None, pixel_size(tags, Tag::YResolution), pixel_size(tags, Tag::XResolution)];
        let is_square = pixel_sizes[1] == pixel_sizes[2];
        from_fn(|axis| {
            let unit = self.units[axis].clone();
            if let Some(size) = self.sizes[axis] {
                return (size > 0.0).then_some((size, unit));
            }
            let Some(size) = pixel_sizes[axis] else {
                // ImageJ's default.
                return unit.map(|unit| (1.0, Some(unit)));
            };
            let is_default = |inches: f64| {
                is_square && DEFAULT_DOTS.iter().any(|dots| (dots * inches - 1.0).abs() < 0.01)
            };
            match (unit, resolution_unit) {
                (Some(unit), CENTIMETRE) => {
                    Some((size * unit_ratio("cm", &unit).unwrap_or(1.0), Some(unit)))
                }
                (Some(unit), _) => Some((size, Some(unit))),
                (None, CENTIMETRE) => {
                    (size != 1.0 && !is_default(size / 2.54)).then(|| (size, Some("cm".into())))
                }
                (None, INCH) => (!is_default(size)).then(|| (size, Some("inch".into()))),
                (None, MILLIMETRE) => Some((size, Some("mm".into()))),
                (None, MICROMETRE) => Some((size, Some("µm".into()))),
                // Without a unit, only the ratios of the sides mean anything.
                (None, _) => (!is_square || self.sizes[0].is_some()).then_some((size, None)),
            }
        })
    }

    fn place(&self, info: &mut ArrayInfo, sides: [Side; 3]) {
        let first_axis = 3 - info.axes.spatial_rank();
        let Some((_, unit)) = sides[first_axis..].iter().rev().flatten().next().cloned() else {
            return;
        };
        let sizes = sides.map(|side| match (side?, &unit) {
            ((size, Some(own)), Some(unit)) => Some(size * unit_ratio(&own, unit)?),
            ((size, _), _) => Some(size),
        });
        let shortest = sizes[first_axis..].iter().flatten().copied().fold(f64::INFINITY, f64::min);
        let step: [f64; 3] =
            from_fn(|axis| if axis < first_axis { 1.0 } else { sizes[axis].unwrap_or(shortest) });
        let finest = Placement::upright(step, from_fn(|axis| 0.0 - self.origin[axis] * step[axis]));
        (info.in_space, info.unit) = (Some(finest.of_frame(info.in_level_0)), unit);
        info.unknown_sides = from_fn(|axis| axis >= first_axis && sizes[axis].is_none());
    }
}

/// Whether the tags still give the voxel size of our extra metadata, which is more exact. Another tool may have corrected them.
fn agrees(recorded: &StoredPlacement, info: &ArrayInfo) -> bool {
    let Some(tagged) = info.in_space else { return true };
    let ratio = recorded
        .unit
        .as_ref()
        .zip(info.unit.as_ref())
        .and_then(|(recorded, own)| unit_ratio(recorded, own));
    let sides = recorded.placement().scaled(ratio.unwrap_or(1.0)).step.map(f64::abs);
    (3 - info.axes.spatial_rank()..3).all(|axis| {
        info.unknown_sides[axis] || (sides[axis] / tagged.step[axis] - 1.0).abs() < 1e-6
    })
}

fn pixel_size(tags: &mut IfdDecoder, resolution: Tag) -> Option<f64> {
    match tags.find_tag(resolution) {
        Ok(Some(Value::Rational(pixels @ 1.., units @ 1..))) => {
            Some(f64::from(units) / f64::from(pixels))
        }
        _ => None,
    }
}
