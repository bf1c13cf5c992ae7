//! Zarr v2 and v3 in a local folder. zarrs reads the metadata and decodes; we fetch the bytes.

use std::{
    borrow::Cow,
    fs, io,
    path::{Path, PathBuf},
    sync::Arc,
};

use bytes::Bytes;
use futures::future::BoxFuture;
use serde_json::Value;
use zarrs::{
    array::{Array, ArrayMetadata, ArrayToBytesCodecTraits, ChunkShape, CodecOptions},
    filesystem::FilesystemStore,
};

use crate::{
    ArrayInfo, DataType, Error, OpenOptions, Result,
    chunk::Chunk,
    info::StoredAxes,
    local,
    source::{ChunkIndex, Source},
};

/// The largest decoded chunk. A chunk is decoded whole, so this bounds one allocation.
const MAX_CHUNK_BYTES: usize = 2 << 30;
const CHANNEL_AXIS_NAMES: [&str; 5] = ["c", "channel", "channels", "band", "bands"];

pub(crate) struct ZarrArray {
    info: ArrayInfo,
    root: PathBuf,
    array: Array<FilesystemStore>,
    stored: StoredAxes,
    stored_chunk_shape: ChunkShape,
    /// The stored bytes are the voxels, so chunks are mapped and not decoded.
    is_plain: bool,
}

impl ZarrArray {
    pub fn open(root: &Path, options: &OpenOptions) -> Result<Self> {
        Self::describe(root, options).map_err(|reason| Error::invalid(root.display(), reason))
    }

    fn describe(path: &Path, options: &OpenOptions) -> Result<Self, String> {
        // Absolute, so that a later change of the working directory does not lose the chunks.
        let root = std::path::absolute(path).map_err(|error| error.to_string())?;
        let store = FilesystemStore::new(&root).map_err(|error| error.to_string())?;
        let array =
            Array::open(Arc::new(store), "/").map_err(|error| why_not_an_array(&root, &error))?;
        let metadata = serde_json::to_value(array.metadata()).map_err(|error| error.to_string())?;
        let (format, data_type, codecs, is_plain) = match array.metadata() {
            ArrayMetadata::V2(_) => {
                let filters = metadata["filters"].as_array().into_iter().flatten();
                let codecs = names(filters.chain([&metadata["compressor"]]), "id");
                let is_big_endian =
                    metadata["dtype"].as_str().is_some_and(|code| code.starts_with('>'));
                let is_plain = codecs.is_empty() && metadata["order"] == "C" && !is_big_endian;
                ("Zarr v2", &metadata["dtype"], codecs, is_plain)
            }
            ArrayMetadata::V3(_) => {
                let grid = &metadata["chunk_grid"]["name"];
                if grid != "regular" {
                    return Err(format!("the chunk grid {grid} is not supported"));
                }
                let codecs = names(metadata["codecs"].as_array().into_iter().flatten(), "name");
                let is_plain = codecs == ["bytes"]
                    && metadata["codecs"][0]["configuration"]["endian"] != "big";
                ("Zarr v3", &metadata["data_type"], codecs, is_plain)
            }
        };

        let rank = array.dimensionality();
        let stored =
            StoredAxes::new(rank, options.channel_axis(rank, named_channel_axis(&metadata))?)?;
        let stored_chunk_shape =
            array.chunk_shape(&vec![0; rank]).map_err(|error| error.to_string())?;
        let chunk_lengths: Vec<u64> =
            stored_chunk_shape.iter().map(|length| length.get()).collect();
        let info = ArrayInfo {
            location: path.display().to_string(),
            format,
            axes: stored.axes,
            shape: stored.lengths(array.shape())?,
            chunk_shape: stored.lengths(&chunk_lengths)?,
            data_type: DataType::parse(data_type.to_string().trim_matches('"'))?,
            fill: array.fill_value().as_ne_bytes().to_vec(),
            codecs,
        };
        if info.chunk_bytes() > MAX_CHUNK_BYTES {
            return Err(format!("a chunk of {chunk_lengths:?} is larger than the limit of 2 GiB"));
        }
        Ok(Self { info, root, array, stored, stored_chunk_shape, is_plain })
    }

    fn decompress(&self, stored: &[u8]) -> Result<Bytes, zarrs::array::CodecError> {
        let voxels = self.array.codecs().decode(
            Cow::Borrowed(stored),
            &self.stored_chunk_shape,
            self.array.data_type(),
            self.array.fill_value(),
            // Chunks are already decoded side by side.
            &CodecOptions::default().with_concurrent_target(1),
        )?;
        Ok(voxels.into_fixed()?.into_owned().into())
    }
}

impl Source for ZarrArray {
    fn info(&self) -> &ArrayInfo {
        &self.info
    }

    fn fetch(&self, index: ChunkIndex) -> BoxFuture<'_, Result<Option<Bytes>>> {
        let (root, name, is_plain) = (self.root.clone(), self.chunk_name(index), self.is_plain);
        Box::pin(async move {
            let read = tokio::task::spawn_blocking(move || read_chunk(&root, &name, is_plain));
            let read = read.await.unwrap_or_else(|error| Err(error.into()));
            read.map_err(|error| self.chunk_error(index, error.to_string()))
        })
    }

    fn decode(&self, stored: Bytes) -> Result<Chunk, String> {
        let bytes = match self.is_plain {
            true => stored,
            false => self
                .decompress(&stored)
                .map_err(|error| format!("it is corrupt or cut short: {error}"))?,
        };
        let expected = self.info.chunk_bytes();
        if bytes.len() != expected {
            return Err(format!("it holds {} bytes of voxels, not {expected}", bytes.len()));
        }
        Ok(Chunk {
            bytes,
            strides: self.stored.strides(self.info.chunk_shape, false),
            big_endian: false,
        })
    }

    fn chunk_name(&self, index: ChunkIndex) -> String {
        self.array.chunk_key(&self.stored.to_stored(index)).to_string()
    }
}

fn read_chunk(root: &Path, name: &str, is_plain: bool) -> io::Result<Option<Bytes>> {
    let path = root.join(name);
    let read = if is_plain { local::map_or_read(&path) } else { fs::read(&path).map(Bytes::from) };
    match read {
        // An unmounted array or a dangling link is lost data, and must not read as the fill value.
        Err(error)
            if error.kind() == io::ErrorKind::NotFound
                && holds_metadata(root)
                && !path.is_symlink() =>
        {
            Ok(None)
        }
        read => read.map(Some),
    }
}

/// Whether `folder` describes a Zarr v2 array or a Zarr v3 node.
fn holds_metadata(folder: &Path) -> bool {
    [".zarray", "zarr.json"].iter().any(|name| folder.join(name).is_file())
}

fn is_group(folder: &Path) -> bool {
    let v3 = fs::read(folder.join("zarr.json"))
        .ok()
        .and_then(|json| serde_json::from_slice::<Value>(&json).ok());
    folder.join(".zgroup").is_file() || v3.is_some_and(|node| node["node_type"] == "group")
}

/// Whether `folder` is a Zarr array, and so holds nothing but that array.
pub(crate) fn is_array(folder: &Path) -> bool {
    holds_metadata(folder) && !is_group(folder)
}

fn why_not_an_array(root: &Path, error: &zarrs::array::ArrayCreateError) -> String {
    if is_group(root) {
        format!("this is a Zarr group; name an array in it, such as {}", root.join("0").display())
    } else if holds_metadata(root) {
        format!("cannot use its Zarr metadata: {error}")
    } else {
        "not a Zarr array: the folder holds neither zarr.json nor .zarray".into()
    }
}

/// The names of codecs, each given as a string or as an object with the name under `key`.
fn names<'a>(codecs: impl Iterator<Item = &'a Value>, key: &str) -> Vec<String> {
    codecs.filter_map(|codec| codec.as_str().or(codec[key].as_str())).map(String::from).collect()
}

/// The channel axis according to Zarr v3's dimension names, or to xarray's attribute.
fn named_channel_axis(metadata: &Value) -> Option<usize> {
    let names = metadata["dimension_names"]
        .as_array()
        .or(metadata["attributes"]["_ARRAY_DIMENSIONS"].as_array())?;
    let is_channel = |name: &str| CHANNEL_AXIS_NAMES.contains(&name.to_lowercase().as_str());
    names.iter().position(|name| name.as_str().is_some_and(is_channel))
}
