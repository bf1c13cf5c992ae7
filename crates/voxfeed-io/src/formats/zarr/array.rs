//! One Zarr array. zarrs checks the metadata, reads the fill value and names the chunks.

use std::{
    iter,
    path::Path,
    sync::{Arc, OnceLock},
};

use serde_json::{Value, json};
use zarrs::array::{Array, ChunkKeyEncoding};

use super::{attributes, codecs::Encoding, shards::Shards};
use crate::{
    ArrayInfo, Block, DataType, Error, ErrorKind, OpenOptions, Result,
    array::{
        axes::{StoredAxes, strides},
        extra_metadata::{self, ExtraMetadata},
    },
    codec::{Codecs, Compression},
    formats::chunk_files::stored_blocks,
    limits::checked_chunk_bytes,
    source::{ChunkIndex, ChunkLayout, EncodedChunk, Indices, Source, async_trait},
    store::{Location, Span, StoredBytes},
};

pub(super) struct ZarrArray {
    pub info: ArrayInfo,
    pub stored: StoredAxes,
    root: Location,
    /// Whether keys have slashes for the dots that zarrs gives them. If the metadata does not say, the first chunk shows it.
    is_nested: OnceLock<bool>,
    is_v2: bool,
    keys: ChunkKeyEncoding,
    /// The CZYX shape of what one file holds: a chunk or a shard.
    file_shape: [usize; 4],
    shards: Option<Shards>,
    /// The index, along the time axis, of the chunks that hold the chosen time point.
    time_chunk: u64,
    codecs: Codecs,
    chunk_bytes: usize,
    layout: ChunkLayout,
}

impl ZarrArray {
    /// `axis_names` override those in the array's own metadata. The extra metadata is returned for OME-Zarr to use.
    pub fn new(
        root: &Location,
        metadata: Value,
        axis_names: Option<&Value>,
        options: &OpenOptions,
    ) -> Result<(Self, ExtraMetadata)> {
        let version = &metadata["zarr_format"];
        if version != 2 && version != 3 {
            return Err(Error::unsupported(format!("the zarr_format {version} is not supported")));
        }
        let is_v2 = version == 2;
        let type_name = metadata[if is_v2 { "dtype" } else { "data_type" }].to_string();
        let data_type = DataType::parse(type_name.trim_matches('"'))?;
        let array = describe(metadata.clone(), data_type, is_v2)?;
        let rank = array.dimensionality();
        let own_names =
            [&metadata["dimension_names"], &metadata["attributes"]["_ARRAY_DIMENSIONS"]];
        let names = axis_names.into_iter().chain(own_names).find_map(Value::as_array);
        let names: Vec<&str> =
            names.into_iter().flatten().map(|name| name.as_str().unwrap_or("")).collect();
        let stored = StoredAxes::named(rank, &names, options.channel_axis)?;

        let encoding = if is_v2 {
            Encoding::of_v2(&metadata, rank)
        } else {
            Encoding::of_v3(&metadata["codecs"], rank)
        }?;
        let cell = array.chunk_shape(&vec![0; rank]).map_err(unusable)?;
        let cell: Vec<u64> = cell.iter().map(|length| length.get()).collect();
        let shards = encoding.sharding.map(|sharding| Shards::new(sharding, &cell)).transpose()?;
        let chunk_shape = shards.as_ref().map_or(&cell[..], Shards::chunk_shape);
        let chunk_bytes = checked_chunk_bytes(chunk_shape, data_type)?;

        let format = if is_v2 { "Zarr v2" } else { "Zarr v3" };
        let mut info = ArrayInfo {
            fill: array.fill_value().as_ne_bytes().to_vec(),
            codecs: encoding.names,
            time_points: stored.time_length(array.shape()),
            ..ArrayInfo::new(
                root,
                format,
                stored.axes,
                stored.lengths(array.shape())?,
                stored.lengths(chunk_shape)?,
                data_type,
            )
        };
        attributes::read(&metadata, &mut info)?;
        let extra = ExtraMetadata::from_json(&metadata["attributes"][extra_metadata::KEY])?;
        extra.give_place(&mut info);
        extra.describe_channels(&mut info);
        let may_be_nested = is_v2 && metadata["dimension_separator"].is_null();
        let strides = strides(chunk_shape, &encoding.order);
        let time = options.time_of(info.time_points)?;
        let times_per_chunk = stored.time_length(chunk_shape);
        let layout =
            stored.layout(&strides, time % times_per_chunk, data_type.size(), encoding.big_endian);
        let array = Self {
            info,
            root: root.clone(),
            is_nested: if may_be_nested { OnceLock::new() } else { false.into() },
            is_v2,
            keys: array.chunk_key_encoding().clone(),
            file_shape: stored.to_czyx(&cell, 1).map(|length| length as usize),
            shards,
            time_chunk: (time / times_per_chunk) as u64,
            codecs: encoding.codecs,
            chunk_bytes,
            layout,
            stored,
        };
        Ok((array, extra))
    }

    fn metadata_file(&self) -> Location {
        self.root.join(if self.is_v2 { ".zarray" } else { "zarr.json" })
    }

    /// The block that the file at the relative `path` holds, if it is a chunk or shard of ours.
    fn block_in(&self, path: &Path) -> Option<Block> {
        let numbers = path.to_str()?.split(['/', '\\', '.']).skip_while(|part| *part == "c");
        let cell: Vec<u64> =
            numbers.map(|part| part.parse::<u32>().ok().map(u64::from)).collect::<Option<_>>()?;
        if cell.len() != self.stored.rank() {
            return None;
        }
        let block = Block::cell(self.stored.to_czyx(&cell, 0), self.file_shape);
        // This also turns away the files of other time points.
        let first = block.cells(self.info.chunk_shape).next()?;
        self.spellings(self.locate(first).0)
            .any(|(key, _)| Path::new(&key) == path)
            .then_some(block)
    }

    /// The names that the file of `key` may have, each with whether it is nested.
    fn spellings(&self, key: String) -> impl Iterator<Item = (String, bool)> {
        // Checked for each name in turn, since another fetch may settle the separator meanwhile.
        let is_possible = |kind: &bool| self.is_nested.get().is_none_or(|known| known == kind);
        [false, true].into_iter().filter(is_possible).map(move |is_nested| {
            (if is_nested { key.replace('.', "/") } else { key.clone() }, is_nested)
        })
    }

    /// Uploaders label a gzip codec's chunks with `Content-Encoding: gzip`, which the store has then undone.
    fn was_unpacked_on_the_way(&self, chunk: &StoredBytes) -> bool {
        matches!(&self.codecs[..], [only] if only.downcast() == Some(&Compression::Gzip))
            && chunk.in_memory().is_some_and(|bytes| {
                bytes.len() == self.chunk_bytes && !bytes.starts_with(&[0x1f, 0x8b, 8])
            })
    }

    async fn fetch_file(&self, key: String) -> Result<Option<StoredBytes>> {
        for (key, is_nested) in self.spellings(key) {
            if let Some(bytes) = self.root.join(&key).fetch(Span::Whole).await? {
                self.is_nested.get_or_init(|| is_nested);
                return Ok(Some(bytes));
            }
        }
        Ok(None)
    }

    /// The key of the file that holds a chunk, and the chunk's number if that file is a shard.
    fn locate(&self, index: ChunkIndex) -> (String, usize) {
        let chunk = self.stored.to_stored(index, self.time_chunk);
        let (cell, number) =
            self.shards.as_ref().map_or_else(|| (chunk.clone(), 0), |shards| shards.locate(&chunk));
        (self.keys.encode(&cell).to_string(), number)
    }
}

/// zarrs is shown no codecs: we decode, with bounds on every size and with codecs that it lacks.
fn describe(mut metadata: Value, data_type: DataType, is_v2: bool) -> Result<Array<()>> {
    // zarrs is stricter than zarr-python with these three.
    if let Some(fill) = metadata["fill_value"].as_f64().filter(|_| metadata["fill_value"].is_f64())
        && !data_type.is_float()
        && fill.fract() == 0.0
    {
        metadata["fill_value"] = if fill < 0.0 { json!(fill as i64) } else { json!(fill as u64) };
    }
    if is_v2 {
        if data_type.size() == 1 {
            metadata["dtype"] = format!("|{}", data_type.numpy_code()).into();
        }
        if metadata["dimension_separator"].is_null() {
            metadata["dimension_separator"] = ".".into();
        }
        (metadata["compressor"], metadata["filters"]) = (Value::Null, Value::Null);
    } else {
        let grid = &metadata["chunk_grid"]["name"];
        if grid != "regular" {
            return Err(Error::unsupported(format!("the chunk grid {grid} is not supported")));
        }
        metadata["codecs"] = json!([{ "name": "bytes", "configuration": { "endian": "little" } }]);
    }
    let text = metadata.to_string();
    let metadata = match is_v2 {
        true => serde_json::from_str(&text).map(zarrs::array::ArrayMetadata::V2),
        false => serde_json::from_str(&text).map(zarrs::array::ArrayMetadata::V3),
    };
    Array::new_with_metadata(Arc::new(()), "/", metadata.map_err(unusable)?).map_err(unusable)
}

fn unusable(error: impl std::error::Error + Send + Sync + 'static) -> Error {
    Error::caused_by(ErrorKind::Corrupt, error).context("cannot use its Zarr metadata")
}

#[async_trait]
impl Source for ZarrArray {
    fn info(&self) -> &ArrayInfo {
        &self.info
    }

    async fn fetch(&self, index: ChunkIndex, indices: Indices<'_>) -> Result<Option<EncodedChunk>> {
        let (key, number) = self.locate(index);
        let bytes = match &self.shards {
            Some(shards) => shards.fetch(&self.root, &key, number, indices).await?,
            None => self.fetch_file(key).await?,
        };
        if bytes.is_none() && self.metadata_file().has_vanished() {
            return Err(Error::not_found("the whole array has disappeared"));
        }
        Ok(bytes.map(|bytes| {
            let is_unpacked = self.was_unpacked_on_the_way(&bytes);
            EncodedChunk::new(bytes, &self.info)
                .codecs(if is_unpacked { Codecs::default() } else { self.codecs.clone() })
                .decoded_len(self.chunk_bytes..=self.chunk_bytes)
                .layout(self.layout)
        }))
    }

    fn encoding(&self) -> Option<(&Codecs, usize)> {
        Some((&self.codecs, self.chunk_bytes))
    }

    fn stored_blocks(&self) -> Option<Box<dyn Iterator<Item = Result<Block>> + '_>> {
        Some(Box::new(stored_blocks(self.root.as_path()?, |path| self.block_in(path))))
    }

    fn chunk_name(&self, index: ChunkIndex) -> String {
        match self.locate(index) {
            (key, number) if self.shards.is_some() => format!("{number} of shard {key}"),
            (key, _) => self.spellings(key).next().expect("a key has a spelling").0,
        }
    }

    fn files(&self) -> Option<Box<dyn Iterator<Item = Location> + Send + '_>> {
        let chunks = self.info.bounds().cells(self.info.chunk_shape);
        let per_file =
            self.shards.as_ref().map_or([1; 4], |it| self.stored.to_czyx(it.counts(), 1));
        let starts_file =
            move |index: &ChunkIndex| (0..4).all(|axis| index[axis].is_multiple_of(per_file[axis]));
        let keys =
            chunks.filter(starts_file).flat_map(|index| self.spellings(self.locate(index).0));
        Some(Box::new(
            iter::once(self.metadata_file()).chain(keys.map(|(key, _)| self.root.join(&key))),
        ))
    }
}
