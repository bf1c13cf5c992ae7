//! A plain Zarr v3 array, and the metadata that a sharded one shares with it.

use std::{
    array::from_fn,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::{Value, json};
use zarrs::{
    array::{Array, ArrayBytes, ArraySubset},
    filesystem::FilesystemStore,
};

use super::{ArraySpec, Sink};
use crate::{
    Block, Result,
    array::extra_metadata::{self, ExtraMetadata},
    formats::zarr::attributes::{NODATA, OFFSET, SCALE, float_nodata},
};

pub(super) const ZSTD_LEVEL: i32 = 1;

struct ZarrSink {
    array: Array<FilesystemStore>,
    path: PathBuf,
    spec: ArraySpec,
    chunk_shape: [usize; 4],
    codecs: Value,
}

pub(super) fn create(path: &Path, spec: &ArraySpec) -> Result<Box<dyn Sink>> {
    create_with(path, spec, chunk_shape(spec.shape), chunk_codecs())
}

/// Chunks have twice the usual side, since a read takes only the rows that it needs.
pub(super) fn create_uncompressed(path: &Path, spec: &ArraySpec) -> Result<Box<dyn Sink>> {
    let usual = chunk_shape(spec.shape);
    let chunk_shape = from_fn(|axis| spec.shape[axis].clamp(1, usual[axis] << axis.min(1)));
    create_with(path, spec, chunk_shape, json!([chunk_codecs()[0]]))
}

fn create_with(
    path: &Path,
    spec: &ArraySpec,
    chunk_shape: [usize; 4],
    codecs: Value,
) -> Result<Box<dyn Sink>> {
    fs::create_dir(path)?;
    let array = create_array(path, metadata(spec, chunk_shape, codecs.clone()));
    let array = array.map_err(io::Error::other)?;
    Ok(Box::new(ZarrSink { array, path: path.into(), spec: spec.clone(), chunk_shape, codecs }))
}

fn create_array(
    path: &Path,
    metadata: Value,
) -> Result<Array<FilesystemStore>, Box<dyn std::error::Error + Send + Sync>> {
    let store = Arc::new(FilesystemStore::new(path)?);
    Ok(Array::new_with_metadata(store, "/", serde_json::from_value(metadata)?)?)
}

/// 64³ voxels of one channel. Chunks of a thinner array are wider, up to 512² in 2D.
pub(super) fn chunk_shape(shape: [usize; 4]) -> [usize; 4] {
    let depth = shape[1].clamp(1, 64);
    let side = 64 << ((64 / depth).ilog2() / 2);
    from_fn(|axis| shape[axis].clamp(1, [1, depth, side, side][axis]))
}

pub(super) fn chunk_codecs() -> Value {
    json!([
        { "name": "bytes", "configuration": { "endian": "little" } },
        { "name": "zstd", "configuration": { "level": ZSTD_LEVEL, "checksum": true } },
    ])
}

/// `cell_shape` is that of one file: a chunk or a shard.
pub(super) fn metadata(spec: &ArraySpec, cell_shape: [usize; 4], codecs: Value) -> Value {
    json!({
        "zarr_format": 3,
        "node_type": "array",
        "shape": spec.lengths(),
        "dimension_names": spec.letters(),
        "data_type": spec.data_type.name(),
        "fill_value": spec.data_type.json_of(&spec.fill),
        "chunk_grid": { "name": "regular", "configuration": { "chunk_shape": spec.select(1, cell_shape) } },
        "chunk_key_encoding": { "name": "default", "configuration": { "separator": "/" } },
        "codecs": codecs,
        "attributes": attributes(spec),
    })
}

/// The nodata and the scaling as xarray reads them, and our extra metadata for the rest.
fn attributes(spec: &ArraySpec) -> Value {
    let mut attributes = serde_json::Map::new();
    if let Some(nodata) = &spec.nodata {
        let spelt = match spec.data_type.is_float() {
            true => float_nodata(spec.data_type.float_of(nodata)),
            false => spec.data_type.json_of(nodata),
        };
        attributes.insert(NODATA.into(), spelt);
    }
    if let Some(scaling) = spec.extra.scaling {
        attributes
            .extend([(SCALE.into(), scaling.scale.into()), (OFFSET.into(), scaling.offset.into())]);
    }
    let written = Vec::from_iter(attributes.keys().cloned());
    let extra = ExtraMetadata { scaling: None, attributes: written, ..spec.extra.clone() };
    attributes.extend(extra.to_json().map(|extra| (extra_metadata::KEY.into(), extra)));
    attributes.into()
}

/// One of an array's `attributes` that someone else has added.
pub(super) fn added_attribute(attributes: &Value) -> Option<String> {
    /// The library's signature, and the axes' names in version 2.
    const FORMAL: [&str; 2] = ["_zarrs", "_ARRAY_DIMENSIONS"];
    let attributes = attributes.as_object()?;
    let ours =
        attributes.get(extra_metadata::KEY).and_then(|extra| ExtraMetadata::from_json(extra).ok());
    let is_ours = |key: &String| {
        ours.as_ref()
            .is_some_and(|ours| key == extra_metadata::KEY || ours.attributes.contains(key))
    };
    attributes.keys().find(|key| !is_ours(key) && !FORMAL.contains(&key.as_str())).cloned()
}

/// The name of an array's or a group's metadata.
pub(super) const METADATA: &str = "zarr.json";

pub(super) fn text_of(metadata: &Value) -> String {
    format!("{metadata:#}\n")
}

/// Makes the folder of an array or a group.
pub(super) fn create_node(path: &Path, metadata: &Value) -> io::Result<()> {
    fs::create_dir_all(path)?;
    fs::write(path.join(METADATA), text_of(metadata))
}

impl Sink for ZarrSink {
    fn write(&mut self, block: Block, voxels: &[u8]) -> io::Result<()> {
        let ([channel, z, y, x], channels) =
            (block.origin.map(|index| index as u64), self.spec.shape[0] as u64);
        let start = self.spec.select(channel / channels, [channel % channels, z, y, x]);
        let shape = self.spec.select(1, block.shape.map(|length| length as u64));
        let subset = ArraySubset::new_with_start_shape(start, shape).map_err(io::Error::other)?;
        self.array.store_array_subset(&subset, ArrayBytes::from(voxels)).map_err(io::Error::other)
    }

    fn write_unit(&self) -> [usize; 4] {
        self.chunk_shape
    }

    fn is_background(&self, voxel: &[u8]) -> bool {
        voxel == self.spec.fill
    }

    fn finish(&mut self, spec: &ArraySpec) -> io::Result<()> {
        create_node(&self.path, &metadata(spec, self.chunk_shape, self.codecs.clone()))
    }
}
