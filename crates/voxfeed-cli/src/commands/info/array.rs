//! One array's shape, type and storage.

use std::io::{self, Write};

use anyhow::Result;
use serde_json::{Value, json};
use voxfeed_io::{ArrayInfo, World};

pub fn print(info: &ArrayInfo, as_json: bool) -> Result<()> {
    let first_axis = 3 - info.axes.spatial_rank();
    let spatial = |zyx: [f64; 3]| zyx[first_axis..].to_vec();
    let turned = info.in_space.filter(|place| !place.is_upright());
    let fields = [
        ("format", json!(info.format)),
        ("axes", json!(info.axes.letters())),
        ("shape", json!(info.axes.select(info.shape))),
        ("dtype", json!(info.data_type.name())),
        ("chunks", json!(info.axes.select(info.chunk_shape))),
        ("codecs", json!(info.codecs)),
        ("fill", info.fill_value()),
        ("nodata", json!(info.nodata_value())),
        (
            "mask",
            json!(info.has_mask.then_some(if info.alpha.is_some() { "alpha" } else { "internal" })),
        ),
        ("value_scale", json!(info.scaling.map(|it| it.scale))),
        ("value_offset", json!(info.scaling.map(|it| it.offset))),
        ("is_labels", json!(info.is_labels.then_some(true))),
        ("channel_names", json!(Some(&info.channel_names).filter(|names| !names.is_empty()))),
        ("series", json!(Some(info.series).filter(|&series| series > 1))),
        ("levels", json!(info.levels)),
        ("time_points", json!(info.time_points)),
        ("voxel_size", json!(voxel_size(info))),
        ("offset", json!(info.in_space.map(|place| spatial(place.offset)))),
        (
            "directions",
            json!(turned.map(|place| Vec::from_iter(
                place.directions[first_axis..].iter().copied().map(spatial)
            ))),
        ),
        ("unit", json!(info.unit)),
        ("world", json!(Some(info.world).filter(|&world| world != World::Plain))),
        ("crs", json!(info.crs)),
        ("geotransform", json!(info.geotransform)),
    ];

    let mut out = io::stdout();
    if as_json {
        return Ok(writeln!(out, "{}", Value::from_iter(fields))?);
    }
    for (name, value) in fields.iter().filter(|(_, value)| !value.is_null()) {
        writeln!(out, "{name:<13} {}", plain(value))?;
    }
    Ok(())
}

/// The ZYX or YX sides of a voxel, as far as the file says.
pub fn voxel_size(info: &ArrayInfo) -> Option<Vec<Option<f64>>> {
    let (place, axes) = (info.in_space?, 3 - info.axes.spatial_rank()..3);
    Some(axes.map(|axis| (!info.unknown_sides[axis]).then_some(place.step[axis])).collect())
}

fn plain(value: &Value) -> String {
    match value {
        Value::Null => "unknown".into(),
        Value::String(text) => text.clone(),
        Value::Array(items) if items.is_empty() => "none".into(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}
