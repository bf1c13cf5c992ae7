//! One N5 dataset. Each block is a file: a header with the block's own shape, and then big-endian voxels.

use std::{iter, path::Path, sync::Arc};

use itertools::Itertools;
use serde_json::Value;

use super::node::{ATTRIBUTES, Node};
use crate::{
    ArrayInfo, Block, DataType, Error, OpenOptions, Result,
    array::axes::{StoredAxes, c_strides},
    codec::{Codecs, Compression},
    formats::chunk_files::stored_blocks,
    limits::checked_chunk_bytes,
    source::{ChunkIndex, EncodedChunk, Indices, Source, async_trait},
    store::{Location, Span, StoredBytes},
};

/// The mode of a block whose header also counts its voxels.
const COUNTED: u16 = 1;

pub(super) struct N5Dataset {
    pub info: ArrayInfo,
    pub stored: StoredAxes,
    root: Location,
    /// These and the block's shape go from the slowest axis to the fastest.
    lengths: Vec<u64>,
    block_shape: Vec<u64>,
    time: usize,
    codecs: Codecs,
    block_bytes: usize,
}

impl N5Dataset {
    pub fn new(node: &Node, options: &OpenOptions) -> Result<Self> {
        let attributes = &node.attributes;
        if attributes["isLabelMultiset"] == true {
            return Err(Error::unsupported(
                "Paintera's label multisets are not supported: export plain ids with `paintera-convert to-scalar`",
            ));
        }
        let shapes = node.reversed::<u64>("/dimensions").zip(node.reversed::<u64>("/blockSize"));
        let shapes = shapes.filter(|(all, block)| all.len() == block.len() && !block.contains(&0));
        let (lengths, block_shape) = shapes.ok_or_else(|| {
            let [all, block] = ["dimensions", "blockSize"].map(|key| &attributes[key]);
            Error::corrupt(format!("blocks of {block} cannot make the dimensions {all}"))
        })?;
        let data_type =
            attributes["dataType"].as_str().ok_or_else(|| Error::corrupt("it has no dataType"))?;
        let data_type = DataType::parse(&data_type.to_lowercase())?;
        let block_bytes = checked_chunk_bytes(&block_shape, data_type)?;

        let names = node.reversed::<String>("/axes").or_else(|| node.of_transform("axes"));
        let names = names.filter(|names| names.len() == lengths.len());
        let names = Vec::from_iter(names.iter().flatten().map(String::as_str));
        let stored = StoredAxes::named(lengths.len(), &names, options.channel_axis)?;
        let (shape, chunk_shape) = (stored.lengths(&lengths)?, stored.lengths(&block_shape)?);
        let codecs = Codecs::from_iter(compression(attributes)?.map(|it| Arc::new(it) as _));
        let info = ArrayInfo {
            codecs: codecs.iter().map(|codec| codec.name().into()).collect(),
            time_points: stored.time_length(&lengths),
            ..ArrayInfo::new(&node.location, "N5", stored.axes, shape, chunk_shape, data_type)
        };
        let time = options.time_of(info.time_points)?;
        Ok(Self {
            info,
            stored,
            root: node.location.clone(),
            lengths,
            block_shape,
            time,
            codecs,
            block_bytes,
        })
    }

    /// The block's position in the grid of blocks, from the slowest axis to the fastest.
    fn position(&self, index: ChunkIndex) -> Vec<u64> {
        self.stored
            .to_stored(index, (self.time / self.stored.time_length(&self.block_shape)) as u64)
    }

    /// The block that the file at the relative `path` holds, if it is one of ours.
    fn block_in(&self, path: &Path) -> Option<Block> {
        let path = path.to_str()?;
        let position: Vec<u64> = path
            .rsplit('/')
            .map(|part| part.parse::<u32>().ok().map(u64::from))
            .collect::<Option<_>>()?;
        let index = self.stored.to_czyx(&position, 0);
        // This also turns away folders, and the files of other time points.
        (self.chunk_name(index) == path).then(|| Block::cell(index, self.info.chunk_shape))
    }

    /// The shape that a block's header states, and the bytes after that header.
    fn split(&self, index: ChunkIndex, file: StoredBytes) -> Result<(Vec<u64>, StoredBytes)> {
        let rank = self.lengths.len();
        let (header, mut rest) = file.split_header(4 + 4 * rank)?;
        let damaged = |rest: &StoredBytes, message: String| {
            rest.discard();
            Err(Error::corrupt(message))
        };
        let words =
            Vec::from_iter(header.as_chunks().0.iter().map(|&word| u32::from_be_bytes(word)));
        let Some((&first, sides)) = words.split_first().filter(|(_, sides)| sides.len() == rank)
        else {
            return damaged(&rest, "it is cut short within its header".into());
        };
        let (mode, stated_rank) = ((first >> 16) as u16, usize::from(first as u16));
        if mode > COUNTED || stated_rank != rank {
            return damaged(
                &rest,
                format!("its header has the mode {mode} and {stated_rank} axes"),
            );
        }
        if mode == COUNTED {
            rest = rest.split_header(size_of::<u32>())?.1;
        }
        // A block on the edge may be whole, or cut to what lies in the dataset.
        let (shape, position) =
            (Vec::from_iter(sides.iter().rev().map(|&side| u64::from(side))), self.position(index));
        let fits = |axis: usize| {
            let (whole, left) = (
                self.block_shape[axis],
                self.lengths[axis] - position[axis] * self.block_shape[axis],
            );
            (whole.min(left)..=whole).contains(&shape[axis])
        };
        if !(0..rank).all(fits) {
            return damaged(
                &rest,
                format!("its header gives it the size {sides:?}, which does not fit the dataset"),
            );
        }
        Ok((shape, rest))
    }
}

fn compression(attributes: &Value) -> Result<Option<Compression>> {
    let settings = &attributes["compression"];
    // Before version 1, the type was an attribute of its own.
    let name = settings["type"].as_str().or(attributes["compressionType"].as_str());
    Ok(Some(match name.ok_or_else(|| Error::corrupt("it states no compression"))? {
        "raw" => return Ok(None),
        "gzip" if settings["useZlib"] == true => Compression::Zlib,
        "gzip" => Compression::Gzip,
        "zstd" => Compression::Zstd,
        "blosc" => Compression::Blosc,
        "bzip2" => Compression::Bzip2,
        other => {
            return Err(Error::unsupported(format!("the compression {other} is not supported")));
        }
    }))
}

#[async_trait]
impl Source for N5Dataset {
    fn info(&self) -> &ArrayInfo {
        &self.info
    }

    async fn fetch(&self, index: ChunkIndex, _: Indices<'_>) -> Result<Option<EncodedChunk>> {
        let Some(file) = self.root.join(&self.chunk_name(index)).fetch(Span::Whole).await? else {
            if self.root.join(ATTRIBUTES).has_vanished() {
                return Err(Error::not_found("the whole array has disappeared"));
            }
            return Ok(None);
        };
        let ((shape, bytes), data_type) = (self.split(index, file)?, self.info.data_type);
        let time = self.time % self.stored.time_length(&self.block_shape);
        let layout =
            self.stored.layout(&c_strides(&shape), time, data_type.size(), data_type.size() > 1);
        let len = data_type.bytes_of(&shape) as usize;
        Ok(Some(
            EncodedChunk::new(bytes, &self.info)
                .codecs(self.codecs.clone())
                .decoded_len(len..=len)
                .layout(layout),
        ))
    }

    fn chunk_name(&self, index: ChunkIndex) -> String {
        self.position(index).iter().rev().join("/")
    }

    fn encoding(&self) -> Option<(&Codecs, usize)> {
        Some((&self.codecs, self.block_bytes))
    }

    fn files(&self) -> Option<Box<dyn Iterator<Item = Location> + Send + '_>> {
        let blocks = self.info.bounds().cells(self.info.chunk_shape);
        let names = iter::once(ATTRIBUTES.into()).chain(blocks.map(|index| self.chunk_name(index)));
        Some(Box::new(names.map(|name| self.root.join(&name))))
    }

    fn stored_blocks(&self) -> Option<Box<dyn Iterator<Item = Result<Block>> + '_>> {
        Some(Box::new(stored_blocks(self.root.as_path()?, |path| self.block_in(path))))
    }
}
