use std::{
    io::{self, Write},
    path::PathBuf,
};

use anyhow::Result;
use serde_json::{Value, json};
use voxfeed_io::Volume;

#[derive(clap::Args)]
pub struct Arguments {
    /// A Zarr array or a .npy file
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let volume = Volume::open(&arguments.input)?;
    let info = volume.info();
    // A bare array has one level, and says nothing of its voxels' size.
    let fields = [
        ("format", json!(info.format)),
        ("axes", json!(info.axes.letters())),
        ("shape", json!(info.axes.select(info.shape))),
        ("dtype", json!(info.data_type.name())),
        ("chunks", json!(info.axes.select(info.chunk_shape))),
        ("codecs", json!(info.codecs)),
        ("levels", json!(1)),
        ("voxel_size", Value::Null),
    ];

    let mut out = io::stdout();
    if arguments.json {
        return Ok(writeln!(out, "{}", Value::from_iter(fields))?);
    }
    for (name, value) in fields {
        writeln!(out, "{name:<11} {}", plain(&value))?;
    }
    Ok(())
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
