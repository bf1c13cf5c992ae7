//! A plain Zarr v3 array, and the metadata that a sharded one shares with it.

use std::{
    array::from_fn,
    error::Error,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::{Value, json};
use zarrs::{
    array::{Array, ArrayBytes, ArraySubset},
    filesystem::FilesystemStore,
};

use super::{Layout, Sink};
use crate::{
    Block,
    formats::zarr::attributes::{NODATA, OFFSET, SCALE, float_nodata},
    note::{self, Note},
};

pub(super) const ZSTD_LEVEL: i32 = 1;

struct ZarrSink {
    array: Array<FilesystemStore>,
    path: PathBuf,
    layout: Layout,
    chunk_shape: [usize; 4],
    codecs: Value,
}

pub(super) fn create(path: &Path, layout: &Layout) -> io::Result<Box<dyn Sink>> {
    create_with(path, layout, chunk_shape(layout.shape), chunk_codecs())
}

/// Chunks have twice the usual side, since a read takes only the rows that it needs.
pub(super) fn create_uncompressed(path: &Path, layout: &Layout) -> io::Result<Box<dyn Sink>> {
    let usual = chunk_shape(layout.shape);
    let chunk_shape = from_fn(|axis| layout.shape[axis].clamp(1, usual[axis] << axis.min(1)));
    create_with(path, layout, chunk_shape, json!([chunk_codecs()[0]]))
}

fn create_with(
    path: &Path,
    layout: &Layout,
    chunk_shape: [usize; 4],
    codecs: Value,
) -> io::Result<Box<dyn Sink>> {
    fs::create_dir(path)?;
    let array = create_array(path, metadata(layout, chunk_shape, codecs.clone()));
    let array = array.map_err(io::Error::other)?;
    Ok(Box::new(ZarrSink { array, path: path.into(), layout: layout.clone(), chunk_shape, codecs }))
}

fn create_array(
    path: &Path,
    metadata: Value,
) -> Result<Array<FilesystemStore>, Box<dyn Error + Send + Sync>> {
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
pub(super) fn metadata(layout: &Layout, cell_shape: [usize; 4], codecs: Value) -> Value {
    json!({
        "zarr_format": 3,
        "node_type": "array",
        "shape": layout.lengths(),
        "dimension_names": layout.letters(),
        "data_type": layout.data_type.name(),
        "fill_value": layout.spell(&layout.fill),
        "chunk_grid": { "name": "regular", "configuration": { "chunk_shape": layout.select(1, cell_shape) } },
        "chunk_key_encoding": { "name": "default", "configuration": { "separator": "/" } },
        "codecs": codecs,
        "attributes": attributes(layout),
    })
}

/// The nodata and the scaling as xarray reads them, and our note for the rest.
fn attributes(layout: &Layout) -> Value {
    let mut attributes = serde_json::Map::new();
    if let Some(nodata) = &layout.nodata {
        let spelt = match layout.data_type.is_float() {
            true => float_nodata(layout.data_type.float_of(nodata)),
            false => layout.spell(nodata),
        };
        attributes.insert(NODATA.into(), spelt);
    }
    if let Some(scaling) = layout.note.scaling {
        attributes
            .extend([(SCALE.into(), scaling.scale.into()), (OFFSET.into(), scaling.offset.into())]);
    }
    let written = Vec::from_iter(attributes.keys().cloned());
    let note = Note { scaling: None, attributes: written, ..layout.note.clone() };
    attributes.extend(note.to_json().map(|note| (note::KEY.into(), note)));
    attributes.into()
}

/// One of an array's `attributes` that someone else has added.
pub(super) fn added_attribute(attributes: &Value) -> Option<String> {
    /// The library's signature, and the axes' names in version 2.
    const FORMAL: [&str; 2] = ["_zarrs", "_ARRAY_DIMENSIONS"];
    let attributes = attributes.as_object()?;
    let ours = attributes.get(note::KEY).and_then(|note| Note::from_json(note).ok());
    let is_ours = |key: &String| {
        ours.as_ref().is_some_and(|ours| key == note::KEY || ours.attributes.contains(key))
    };
    attributes.keys().find(|key| !is_ours(key) && !FORMAL.contains(&key.as_str())).cloned()
}

/// Makes the folder of an array or a group.
pub(super) fn create_node(path: &Path, metadata: &Value) -> io::Result<()> {
    fs::create_dir_all(path)?;
    fs::write(path.join("zarr.json"), format!("{metadata:#}\n"))
}

impl Sink for ZarrSink {
    fn write(&mut self, block: Block, voxels: &[u8]) -> io::Result<()> {
        let ([channel, z, y, x], channels) =
            (block.origin.map(|index| index as u64), self.layout.shape[0] as u64);
        let start = self.layout.select(channel / channels, [channel % channels, z, y, x]);
        let shape = self.layout.select(1, block.shape.map(|length| length as u64));
        let subset = ArraySubset::new_with_start_shape(start, shape).map_err(io::Error::other)?;
        self.array.store_array_subset(&subset, ArrayBytes::from(voxels)).map_err(io::Error::other)
    }

    fn grain(&self) -> [usize; 4] {
        self.chunk_shape
    }

    fn is_background(&self, voxel: &[u8]) -> bool {
        voxel == self.layout.fill
    }

    fn finish(self: Box<Self>, layout: &Layout) -> io::Result<()> {
        create_node(&self.path, &metadata(layout, self.chunk_shape, self.codecs))
    }
}
