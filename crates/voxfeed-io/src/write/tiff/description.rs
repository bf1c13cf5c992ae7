//! A TIFF's description: ImageJ's where that has something to show, and else tifffile's.

use std::io::{Seek, Write};

use itertools::Itertools;
use serde_json::{Value, json};
use tiff::{
    TiffResult,
    encoder::{DirectoryEncoder, Rational, TiffKind},
    tags::{ResolutionUnit, Tag},
};

use super::ArraySpec;
use crate::{
    Axes, DataType,
    array::extra_metadata::{self, ExtraMetadata, StoredPlacement},
    array::unit_of_length,
};

pub(super) struct TiffDescription {
    /// The channels that share a page.
    pub samples: usize,
    text: String,
    /// A pixel's height and width, and their unit as the tags know it.
    pixel: Option<([f64; 2], ResolutionUnit)>,
}

/// Whether the array has something that ImageJ can show, and that needs its description.
pub(super) fn suits_imagej(spec: &ArraySpec) -> bool {
    let has_news = sized_place(spec).is_some() || is_calibrated(spec) || spec.time_points > 1;
    has_news && spec.extra.geo_keys.is_none() && !spec.has_mask
}

/// The array's place, unless it is a map or its voxels are cubes without a unit.
fn sized_place(spec: &ArraySpec) -> Option<&StoredPlacement> {
    let place = spec.extra.place.as_ref().filter(|_| spec.extra.geo_keys.is_none())?;
    let sides = place.placement().step.map(f64::abs);
    (place.unit.is_some() || !sides[3 - spec.axes.spatial_rank()..].iter().all_equal())
        .then_some(place)
}

fn is_calibrated(spec: &ArraySpec) -> bool {
    spec.extra.scaling.is_some() && matches!(spec.data_type, DataType::U8 | DataType::U16)
}

impl TiffDescription {
    pub fn new(spec: &ArraySpec, is_for_imagej: bool) -> Self {
        // A map's place is in GeoTIFF's tags, where other tools may change it.
        let is_map = spec.extra.geo_keys.is_some();
        let mut extra = if is_map { spec.extra.clone().of_frame(None) } else { spec.extra.clone() };
        extra.scaled_type = extra.scaling.map(|_| spec.data_type.name().into());

        let place = sized_place(spec);
        let unit = match place.and_then(|place| unit_of_length(place.unit.as_ref()?)) {
            Some(("inch", _)) => ResolutionUnit::Inch,
            Some(("centimeter", _)) => ResolutionUnit::Centimeter,
            _ => ResolutionUnit::None,
        };
        // ImageJ wants a page for each channel, but other tools look for a photograph's colours in one.
        let is_photograph = unit == ResolutionUnit::Inch
            || spec.data_type == DataType::U8 && matches!(spec.shape[0], 3 | 4);
        let share_a_page =
            spec.axes == Axes::Cyx && (!is_for_imagej || is_photograph && spec.time_points == 1);
        let samples = if share_a_page { spec.shape[0] } else { 1 };
        Self {
            samples,
            text: if is_for_imagej {
                for_imagej(spec, extra, samples)
            } else {
                for_tifffile(spec, &extra)
            },
            pixel: place.map(|place| ([1, 2].map(|axis| place.placement().step[axis].abs()), unit)),
        }
    }

    pub fn write<W: Write + Seek, K: TiffKind>(
        &self,
        tags: &mut DirectoryEncoder<W, K>,
    ) -> TiffResult<()> {
        if let Some(([height, width], unit)) = self.pixel {
            tags.write_tag(Tag::YResolution, pixels_per_unit(height))?;
            tags.write_tag(Tag::XResolution, pixels_per_unit(width))?;
            tags.write_tag(Tag::ResolutionUnit, unit.to_u16())?;
        }
        tags.write_tag(Tag::ImageDescription, self.text.as_str())
    }
}

fn for_tifffile(spec: &ArraySpec, extra: &ExtraMetadata) -> String {
    let (shape, axes) = (json!(spec.lengths()), axes(spec));
    let extra = extra
        .to_json()
        .map(|extra| format!(r#", "{}": {}"#, extra_metadata::KEY, in_ascii(&extra)));
    format!(r#"{{"shape": {shape}, "axes": "{axes}"{}}}"#, extra.unwrap_or_default())
}

fn axes(spec: &ArraySpec) -> String {
    String::from_iter(spec.letters()).to_uppercase()
}

fn for_imagej(spec: &ArraySpec, extra: ExtraMetadata, samples: usize) -> String {
    let (channels, slices, frames) = (spec.shape[0] / samples, spec.shape[1], spec.time_points);
    let mut lines = vec!["ImageJ=1.54f".into(), format!("images={}", channels * slices * frames)];
    let counts = [("channels", channels), ("slices", slices), ("frames", frames)];
    lines.extend(
        counts.iter().filter(|(_, count)| *count > 1).map(|(key, count)| format!("{key}={count}")),
    );
    lines.push("hyperstack=true".into());
    if channels > 1 {
        lines.push("mode=grayscale".into());
    }
    if let Some(place) = sized_place(spec) {
        let placement = place.placement();
        lines.push(format!("unit={}", unit(place.unit.as_deref())));
        if spec.axes.spatial_rank() == 3 {
            lines.push(format!(
                "spacing={}",
                if place.unknown_sides[0] { 0.0 } else { placement.step[0].abs() }
            ));
        }
        // ImageJ knows the voxel at the world's origin, but no turn or flip.
        if placement.is_upright() && placement.step.iter().all(|&side| side > 0.0) {
            let origin = ["z", "y", "x"].into_iter().zip(placement.index_of([0.0; 3]));
            lines.extend(
                origin.filter(|&(_, at)| at != 0.0).map(|(axis, at)| format!("{axis}origin={at}")),
            );
        }
    }
    if let Some((step, unit)) = spec.time_step.as_ref().filter(|_| frames > 1) {
        lines.push(format!("finterval={step}\ntunit={}", word(unit)));
    }
    if let Some(scaling) = extra.scaling.filter(|_| is_calibrated(spec)) {
        lines.push(format!("cf=0\nc0={}\nc1={}\nvunit=value", scaling.offset, scaling.scale));
    }
    // ImageJ drops an axis of length 1.
    let extra = ExtraMetadata { axes: Some(axes(spec)), ..extra };
    lines.extend(
        extra.to_json().map(|extra| format!("{}={}", extra_metadata::KEY, in_ascii(&extra))),
    );
    lines.join("\n") + "\n"
}

/// A unit of length as ImageJ spells it.
fn unit(name: Option<&str>) -> String {
    match name.and_then(unit_of_length) {
        Some(("micrometer", _)) => "um".into(),
        Some(("nanometer", _)) => "nm".into(),
        Some(("millimeter", _)) => "mm".into(),
        Some(("centimeter", _)) => "cm".into(),
        _ => word(name.unwrap_or("pixel")),
    }
}

fn word(text: &str) -> String {
    in_ascii(&text.into()).trim_matches('"').into()
}

/// JSON in ASCII, as a TIFF's text must be, and with no sign that could start one of ImageJ's properties.
fn in_ascii(value: &Value) -> String {
    let escaped = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() && byte != b'=' => char::from(byte).into(),
        _ => format!("\\u{unit:04x}"),
    };
    value.to_string().encode_utf16().map(escaped).collect::<Vec<String>>().concat()
}

/// The closest fraction of 32-bit numbers, by continued fractions.
fn pixels_per_unit(size: f64) -> Rational {
    let (mut rest, mut before, mut best) = (size.recip().clamp(1e-9, 4e9), [0u32, 1], [1u32, 0]);
    loop {
        let next =
            [0, 1].map(|part| rest.floor() * f64::from(best[part]) + f64::from(before[part]));
        if !next.iter().all(|&part| part <= f64::from(u32::MAX)) {
            return Rational { n: best[0], d: best[1] };
        }
        (before, best, rest) = (best, next.map(|part| part as u32), rest.fract().recip());
    }
}
