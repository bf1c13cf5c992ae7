//! The group of an OME-Zarr 0.5 image.

use std::{array::from_fn, fs, path::Path};

use serde_json::{Value, json};

use super::Layout;
use crate::{ArrayInfo, Placement, place::unit_of_length};

/// Marks a pyramid as one that a later conversion may replace.
const METHOD: &str = "voxfeed";

pub(super) fn metadata(source: &ArrayInfo, levels: &[Layout], reduction: &str) -> Value {
    let axes = source.axes;
    // OME-Zarr cannot turn an array, so a turned one is left in its voxels.
    let in_space = source.in_space.filter(Placement::is_upright);
    let describe_axis =
        |name: char| match (name, in_space.and(source.unit.as_deref()).and_then(unit)) {
            ('c', _) => json!({ "name": name, "type": "channel" }),
            (_, Some(unit)) => json!({ "name": name, "type": "space", "unit": unit }),
            (_, None) => json!({ "name": name, "type": "space" }),
        };

    let mut placement = in_space.unwrap_or(source.in_level_0);
    let datasets = levels.iter().enumerate().map(|(number, level)| {
        let per_axis = |channel, [z, y, x]: [f64; 3]| axes.select([channel, z, y, x]);
        let dataset = json!({
            "path": number.to_string(),
            "coordinateTransformations": [
                { "type": "scale", "scale": per_axis(1.0, placement.step) },
                { "type": "translation", "translation": per_axis(0.0, placement.offset) },
            ],
        });
        placement = halved(placement, level.shape);
        dataset
    });
    let image = json!({
        "axes": axes.letters().chars().map(describe_axis).collect::<Value>(),
        "datasets": datasets.collect::<Value>(),
        "type": reduction,
        "metadata": { "method": METHOD, "version": env!("CARGO_PKG_VERSION") },
    });
    json!({
        "zarr_format": 3,
        "node_type": "group",
        "attributes": { "ome": { "version": "0.5", "multiscales": [image] } },
    })
}

/// A coarse voxel lies midway between two fine ones. An axis of length 1 is not halved.
fn halved(Placement { step, offset, .. }: Placement, shape: [usize; 4]) -> Placement {
    let growth: [f64; 3] = from_fn(|axis| if shape[axis + 1] > 1 { step[axis] } else { 0.0 });
    Placement::upright(
        from_fn(|axis| step[axis] + growth[axis]),
        from_fn(|axis| offset[axis] + growth[axis] / 2.0),
    )
}

/// OME-Zarr's name for a unit that TIFFs abbreviate.
fn unit(name: &str) -> Option<&str> {
    let name = unit_of_length(name).map_or(name, |(name, _)| name);
    Some(name).filter(|name| !["", "pixel", "pixels"].contains(name))
}

/// The number of levels, if `folder` has our [`metadata`] and nothing was added to it.
pub(super) fn levels_written_at(folder: &Path) -> Option<usize> {
    let group: Value = serde_json::from_slice(&fs::read(folder.join("zarr.json")).ok()?).ok()?;
    let attributes = &group["attributes"];
    let image = &attributes["ome"]["multiscales"][0];
    let is_ours = image["metadata"]["method"] == METHOD
        && *attributes == json!({ "ome": { "version": "0.5", "multiscales": [image] } });
    image["datasets"].as_array().filter(|_| is_ours).map(Vec::len)
}
