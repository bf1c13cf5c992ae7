use std::{error::Error, fs, io, path::Path, sync::Arc};

use serde_json::json;
use zarrs::{
    array::{Array, ArrayBytes, ArraySubset},
    filesystem::FilesystemStore,
};

use super::Sink;
use crate::{Axes, Block, DataType};

struct ZarrSink {
    array: Array<FilesystemStore>,
    axes: Axes,
}

pub(super) fn create(
    path: &Path,
    axes: Axes,
    shape: [usize; 4],
    data_type: DataType,
) -> io::Result<Box<dyn Sink>> {
    fs::create_dir(path)?;
    let array = create_array(path, axes, shape, data_type).map_err(io::Error::other)?;
    Ok(Box::new(ZarrSink { array, axes }))
}

fn create_array(
    path: &Path,
    axes: Axes,
    shape: [usize; 4],
    data_type: DataType,
) -> Result<Array<FilesystemStore>, Box<dyn Error + Send + Sync>> {
    let largest_chunk = if axes.spatial_rank() == 3 { [1, 64, 64, 64] } else { [1, 1, 512, 512] };
    let chunk_shape: [usize; 4] =
        std::array::from_fn(|axis| shape[axis].clamp(1, largest_chunk[axis]));
    let metadata = serde_json::from_value(json!({
        "zarr_format": 3,
        "node_type": "array",
        "shape": axes.select(shape),
        "dimension_names": axes.letters().chars().collect::<Vec<_>>(),
        "data_type": data_type.name(),
        "fill_value": if data_type == DataType::Bool { json!(false) } else { json!(0) },
        "chunk_grid": { "name": "regular", "configuration": { "chunk_shape": axes.select(chunk_shape) } },
        "chunk_key_encoding": { "name": "default", "configuration": { "separator": "/" } },
        "codecs": [
            { "name": "bytes", "configuration": { "endian": "little" } },
            { "name": "zstd", "configuration": { "level": 1, "checksum": true } },
        ],
    }))?;
    let array = Array::new_with_metadata(Arc::new(FilesystemStore::new(path)?), "/", metadata)?;
    array.store_metadata()?;
    Ok(array)
}

impl Sink for ZarrSink {
    fn write(&mut self, block: Block, voxels: &[u8]) -> io::Result<()> {
        let start = self.axes.select(block.origin.map(|index| index as u64));
        let shape = self.axes.select(block.shape.map(|length| length as u64));
        let subset = ArraySubset::new_with_start_shape(start, shape).map_err(io::Error::other)?;
        self.array.store_array_subset(&subset, ArrayBytes::from(voxels)).map_err(io::Error::other)
    }
}
