//! The groups of an OME-Zarr 0.5 image.

use std::{array::from_fn, fs, path::Path};

use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::ArraySpec;
use crate::{Placement, Volume, array::unit_of_length};

/// Marks a pyramid as one that a later conversion may replace.
const METHOD: &str = "voxfeed";
const VERSION: &str = "0.5";

/// `levels` are a pyramid of `source`, whose own OME attributes are `attributes`. `labels` name its label images.
pub(super) fn image_group(
    source: &Volume,
    attributes: &Value,
    levels: &[ArraySpec],
    reduction: &str,
    labels: &[String],
) -> Value {
    let (info, finest) = (source.info(), &levels[0]);
    // OME-Zarr cannot turn an array, so of a turned one it gets only the voxel size.
    let in_space = info
        .in_space
        .map(|it| if it.is_upright() { it } else { Placement::upright(it.step, [0.0; 3]) });
    let unit = in_space.and(info.unit.as_deref()).and_then(unit);
    let describe_axis = |name: char| {
        let (kind, unit) = match "zyx".find(name) {
            Some(axis) => ("space", unit.filter(|_| !info.unknown_sides[axis])),
            None if name == 'c' => ("channel", None),
            None => (
                "time",
                finest
                    .time_step
                    .as_ref()
                    .map(|(_, unit)| time_unit(unit))
                    .filter(|it| !it.is_empty()),
            ),
        };
        without_nulls(json!({ "name": name, "type": kind, "unit": unit }))
    };

    let mut placement = in_space.unwrap_or(info.in_level_0);
    let time_step = finest.time_step.as_ref().map_or(1.0, |&(step, _)| step);
    let datasets = levels.iter().enumerate().map(|(number, level)| {
        let per_axis = |time, channel, [z, y, x]: [f64; 3]| level.select(time, [channel, z, y, x]);
        let dataset = json!({
            "path": number.to_string(),
            "coordinateTransformations": [
                { "type": "scale", "scale": per_axis(time_step, 1.0, placement.step) },
                { "type": "translation", "translation": per_axis(0.0, 0.0, placement.offset) },
            ],
        });
        placement = placement.of_frame(halving(level.shape));
        dataset
    });
    let kept = kept_attributes(source, attributes, finest);
    let record = json!({
        "method": METHOD,
        "version": env!("CARGO_PKG_VERSION"),
        "labels": (!labels.is_empty()).then_some(labels),
        "kept": digest(&kept),
    });
    let image = json!({
        "name": attributes["multiscales"][0]["name"],
        "axes": finest.letters().into_iter().map(describe_axis).collect::<Value>(),
        "datasets": datasets.collect::<Value>(),
        "type": reduction,
        "metadata": without_nulls(record),
    });
    group(ome_attributes(&without_nulls(image), &kept))
}

pub(super) fn labels_group(names: &[String]) -> Value {
    group(json!({ "version": VERSION, "labels": names }))
}

pub(super) fn plain_group() -> Value {
    json!({ "zarr_format": 3, "node_type": "group", "attributes": {} })
}

fn group(ome: Value) -> Value {
    json!({ "zarr_format": 3, "node_type": "group", "attributes": { "ome": ome } })
}

/// `omero`, which has the channels' names and looks, and `image-label`, which has those of ids.
type Kept = [Value; 2];

fn ome_attributes(image: &Value, [omero, labels]: &Kept) -> Value {
    without_nulls(
        json!({ "version": VERSION, "multiscales": [image], "omero": omero, "image-label": labels }),
    )
}

fn kept_attributes(source: &Volume, own: &Value, spec: &ArraySpec) -> Kept {
    let [mut omero, mut labels] = ["omero", "image-label"].map(|key| own[key].clone());
    let picks = source.origin().and_then(|origin| origin.options.channels.as_ref());
    if let (Some(channels), Some(picks)) = (omero["channels"].as_array(), picks) {
        omero["channels"] = picks.iter().filter_map(|&pick| channels.get(pick).cloned()).collect();
    }
    if omero.is_null() && !spec.extra.channel_names.is_empty() {
        // The format demands a colour and a window with each name.
        let ends = spec.data_type.integers();
        let [low, high] = if spec.data_type.is_float() {
            [0.0, 1.0]
        } else {
            [*ends.start(), *ends.end()].map(|end| end as f64)
        };
        let window = json!({ "min": low, "max": high, "start": low, "end": high });
        let channel = |name| json!({ "label": name, "color": "FFFFFF", "window": window });
        omero =
            json!({ "channels": spec.extra.channel_names.iter().map(channel).collect::<Value>() });
    }
    if labels.is_null() && spec.extra.is_labels {
        labels = json!({});
    }
    // Before 0.5, each had a version of its own.
    [omero, labels].map(|mut kept| {
        kept.as_object_mut().map(|kept| kept.remove("version"));
        kept
    })
}

/// Shows whether anyone has changed them since.
fn digest(kept: &Kept) -> Option<String> {
    let mut kept = json!(kept);
    kept.sort_all_objects();
    (kept != json!([null, null])).then(|| format!("{:016x}", xxh3_64(kept.to_string().as_bytes())))
}

fn without_nulls(mut object: Value) -> Value {
    object
        .as_object_mut()
        .into_iter()
        .for_each(|object| object.retain(|_, value| !value.is_null()));
    object
}

/// Where the next level's voxels lie among those of `shape`: midway between two. An axis of length 1 is not halved.
pub(super) fn halving(shape: [usize; 4]) -> Placement {
    let step: [f64; 3] = from_fn(|axis| if shape[axis + 1] > 1 { 2.0 } else { 1.0 });
    Placement::upright(step, step.map(|step| (step - 1.0) / 2.0))
}

/// OME-Zarr's name for a unit that TIFFs abbreviate.
fn unit(name: &str) -> Option<&str> {
    let name = unit_of_length(name).map_or(name, |(name, _)| name);
    Some(name).filter(|name| !["", "pixel", "pixels"].contains(name))
}

pub(super) fn time_unit(name: &str) -> &str {
    match name {
        "us" | "µs" | "usec" => "microsecond",
        "ms" | "msec" => "millisecond",
        "s" | "sec" => "second",
        "min" => "minute",
        "h" | "hr" => "hour",
        other => other,
    }
}

/// An image that a conversion wrote, and to whose attributes nothing was added.
pub(super) struct Written {
    pub levels: usize,
    pub labels: Vec<String>,
}

impl Written {
    pub fn at(folder: &Path) -> Option<Self> {
        Self::of(&read_json(&folder.join("zarr.json"))["attributes"])
    }

    pub fn of(attributes: &Value) -> Option<Self> {
        let (image, kept) = (
            &attributes["ome"]["multiscales"][0],
            ["omero", "image-label"].map(|key| attributes["ome"][key].clone()),
        );
        let record = &image["metadata"];
        let is_ours = record["method"] == METHOD
            && record["kept"] == json!(digest(&kept))
            && *attributes == json!({ "ome": ome_attributes(image, &kept) });
        let labels = serde_json::from_value(record["labels"].clone()).unwrap_or_default();
        Some(Self { levels: image["datasets"].as_array().filter(|_| is_ours)?.len(), labels })
    }
}

/// `null` if it cannot be read.
pub(super) fn read_json(file: &Path) -> Value {
    fs::read(file).ok().and_then(|text| crate::json::parse(&text).ok()).unwrap_or_default()
}
