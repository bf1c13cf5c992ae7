//! A TIFF's description: ImageJ's where that has something to show, and else tifffile's.

use std::io::{Seek, Write};

use itertools::Itertools;
use serde_json::{Value, json};
use tiff::{
    TiffResult,
    encoder::{DirectoryEncoder, Rational, TiffKind},
    tags::{ResolutionUnit, Tag},
};

use super::Layout;
use crate::{
    Axes, DataType,
    note::{self, Note, Place},
    place::unit_of_length,
};

pub(super) struct Description {
    /// The channels that share a page.
    pub samples: usize,
    text: String,
    /// A pixel's height and width, and their unit as the tags know it.
    pixel: Option<([f64; 2], ResolutionUnit)>,
}

/// Whether the array has something that ImageJ can show, and that needs its description.
pub(super) fn suits_imagej(layout: &Layout) -> bool {
    let has_news = sized_place(layout).is_some() || is_calibrated(layout) || layout.time_points > 1;
    has_news && layout.note.geo_keys.is_none() && !layout.has_mask
}

/// Its place, unless it is a map or its voxels are cubes without a unit.
fn sized_place(layout: &Layout) -> Option<&Place> {
    let place = layout.note.place.as_ref().filter(|_| layout.note.geo_keys.is_none())?;
    let sides = place.placement().step.map(f64::abs);
    (place.unit.is_some() || !sides[3 - layout.axes.spatial_rank()..].iter().all_equal())
        .then_some(place)
}

fn is_calibrated(layout: &Layout) -> bool {
    layout.note.scaling.is_some() && matches!(layout.data_type, DataType::U8 | DataType::U16)
}

impl Description {
    pub fn new(layout: &Layout, is_for_imagej: bool) -> Self {
        // A map's place is in GeoTIFF's tags, where other tools may change it.
        let is_map = layout.note.geo_keys.is_some();
        let mut note =
            if is_map { layout.note.clone().of_frame(None) } else { layout.note.clone() };
        note.scaled_type = note.scaling.map(|_| layout.data_type.name().into());

        let place = sized_place(layout);
        let unit = match place.and_then(|place| unit_of_length(place.unit.as_ref()?)) {
            Some(("inch", _)) => ResolutionUnit::Inch,
            Some(("centimeter", _)) => ResolutionUnit::Centimeter,
            _ => ResolutionUnit::None,
        };
        // ImageJ wants a page for each channel, but other tools look for a photograph's colours in one.
        let is_photograph = unit == ResolutionUnit::Inch
            || layout.data_type == DataType::U8 && matches!(layout.shape[0], 3 | 4);
        let share_a_page = layout.axes == Axes::Cyx
            && (!is_for_imagej || is_photograph && layout.time_points == 1);
        let samples = if share_a_page { layout.shape[0] } else { 1 };
        Self {
            samples,
            text: if is_for_imagej {
                for_imagej(layout, note, samples)
            } else {
                for_tifffile(layout, &note)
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

fn for_tifffile(layout: &Layout, note: &Note) -> String {
    let (shape, axes) = (json!(layout.lengths()), axes(layout));
    let note = note.to_json().map(|note| format!(r#", "{}": {}"#, note::KEY, in_ascii(&note)));
    format!(r#"{{"shape": {shape}, "axes": "{axes}"{}}}"#, note.unwrap_or_default())
}

fn axes(layout: &Layout) -> String {
    String::from_iter(layout.letters()).to_uppercase()
}

fn for_imagej(layout: &Layout, note: Note, samples: usize) -> String {
    let (channels, slices, frames) =
        (layout.shape[0] / samples, layout.shape[1], layout.time_points);
    let mut lines = vec!["ImageJ=1.54f".into(), format!("images={}", channels * slices * frames)];
    let counts = [("channels", channels), ("slices", slices), ("frames", frames)];
    lines.extend(
        counts.iter().filter(|(_, count)| *count > 1).map(|(key, count)| format!("{key}={count}")),
    );
    lines.push("hyperstack=true".into());
    if channels > 1 {
        lines.push("mode=grayscale".into());
    }
    if let Some(place) = sized_place(layout) {
        let placement = place.placement();
        lines.push(format!("unit={}", unit(place.unit.as_deref())));
        if layout.axes.spatial_rank() == 3 {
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
    if let Some((step, unit)) = layout.time_step.as_ref().filter(|_| frames > 1) {
        lines.push(format!("finterval={step}\ntunit={}", word(unit)));
    }
    if let Some(scaling) = note.scaling.filter(|_| is_calibrated(layout)) {
        lines.push(format!("cf=0\nc0={}\nc1={}\nvunit=value", scaling.offset, scaling.scale));
    }
    // ImageJ drops an axis of length 1.
    let note = Note { axes: Some(axes(layout)), ..note };
    lines.extend(note.to_json().map(|note| format!("{}={}", note::KEY, in_ascii(&note))));
    lines.join("\n") + "\n"
}

/// As ImageJ spells it.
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
