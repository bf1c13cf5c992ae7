//! One 2D image of a TIFF, and where its tiles or strips lie.

use tiff::{decoder::IfdDecoder, tags::Tag};

use super::{
    codecs::{Dialect, Encoding},
    grid::TileGrid,
    tags::{list, value},
};
use crate::{
    ArrayInfo, Error, Result,
    codec::Codecs,
    limits::MAX_CHUNK_BYTES,
    source::{ChunkLayout, EncodedChunk},
    store::{Location, Span},
};

const IMAGE_DEPTH: Tag = Tag::Unknown(32997);
/// An uncompressed plane in one strip is read in bands of about this size, if it is remote or has packed bits.
const BAND_BYTES: usize = 256 << 10;

#[derive(Clone)]
pub(super) struct Page {
    pub location: Location,
    pub grid: TileGrid,
    pub codecs: Codecs,
    big_endian: bool,
    /// The length of an uncompressed row in the file.
    plain_row_bytes: Option<usize>,
    /// The offset and length of each tile.
    tiles: Box<[(u64, u64)]>,
    /// Whether each of `tiles` is a whole plane, and the grid's tiles are bands of it.
    is_banded: bool,
}

impl Page {
    pub fn new(location: Location, tags: &mut IfdDecoder, dialect: Dialect) -> Result<Self> {
        let is_tiled = tags.find_entry(Tag::TileWidth).is_some();
        let (offsets, lengths) = match is_tiled {
            true => (list(tags, Tag::TileOffsets)?, list(tags, Tag::TileByteCounts)?),
            false => (list(tags, Tag::StripOffsets)?, list(tags, Tag::StripByteCounts)?),
        };
        let data_type = super::codecs::data_type(tags)?;
        let mut value = |tag, default| value(tags, tag, default);

        let shape = [value(Tag::ImageLength, 0)?, value(Tag::ImageWidth, 0)?];
        let tile_shape = match is_tiled {
            true => [value(Tag::TileLength, 0)?, value(Tag::TileWidth, 0)?],
            false => [value(Tag::RowsPerStrip, shape[0])?.min(shape[0]), shape[1]],
        };
        let samples = value(Tag::SamplesPerPixel, 1)? as usize;
        let mut grid = TileGrid {
            samples,
            shape: shape.map(|length| length as usize),
            data_type,
            samples_per_tile: if value(Tag::PlanarConfiguration, 1)? == 2 { 1 } else { samples },
            tile_shape: tile_shape.map(|length| length as usize),
        };
        if samples == 0 || shape.contains(&0) || tile_shape.contains(&0) {
            return Err(Error::corrupt(format!(
                "an image of {shape:?} with {samples} samples in tiles of {tile_shape:?} is not valid"
            )));
        }

        if value(IMAGE_DEPTH, 1)? != 1 {
            return Err(Error::unsupported("volumetric tiles (ImageDepth) are not supported"));
        }
        let Encoding { codecs, big_endian, plain_row_bytes } = Encoding::new(tags, &grid, dialect)?;
        let needed = grid.tiles().into_iter().fold(1, usize::saturating_mul);
        if offsets.len() != needed || lengths.len() != needed {
            return Err(Error::corrupt(format!(
                "a page lists {} offsets and {} lengths for {needed} tiles or strips",
                offsets.len(),
                lengths.len()
            )));
        }
        let is_banded = (location.is_remote() || !codecs.is_empty())
            && plain_row_bytes.is_some()
            && grid.tile_shape == grid.shape;
        if is_banded {
            grid.tile_shape[0] = (BAND_BYTES / grid.row_bytes()).clamp(1, grid.shape[0]);
        }
        // A tile without codecs is read by range, so its size costs nothing.
        let tile_bytes = grid.row_bytes().saturating_mul(grid.tile_shape[0]);
        if tile_bytes > if codecs.is_empty() { isize::MAX as usize } else { MAX_CHUNK_BYTES } {
            return Err(Error::over_limit(format!(
                "a tile or strip of {tile_shape:?} is larger than the limit of 2 GiB"
            )));
        }
        Ok(Self {
            is_banded,
            plain_row_bytes,
            location,
            grid,
            codecs,
            big_endian,
            tiles: offsets.into_iter().zip(lengths).collect(),
        })
    }

    /// The page `count` places on, in a file that has uncompressed pages end to end and lists only the first.
    pub fn followed_by(&self, count: usize) -> Self {
        let bytes = self
            .tiles
            .iter()
            .fold(0u64, |bytes, &(_, len)| bytes.saturating_add(len))
            .saturating_mul(count as u64);
        Self {
            tiles: self
                .tiles
                .iter()
                .map(|&(offset, len)| (offset.saturating_add(bytes), len))
                .collect(),
            ..self.clone()
        }
    }

    /// Whether the file goes on for at least one more page after this one's voxels.
    pub fn has_room_for_another(&self) -> Result<bool> {
        let next = self.followed_by(1);
        let end = next.tiles.iter().map(|&(offset, len)| offset.saturating_add(len)).max();
        let start = self.location.read_existing(Span::First(1))?;
        Ok(self.plain_row_bytes.is_some() && end <= Some(start.file_len))
    }

    /// The number of the tile at `[plane, row, column]`.
    pub fn tile_number(&self, [plane, row, column]: [usize; 3]) -> usize {
        let [_, rows, columns] = self.grid.tiles();
        if self.is_banded { plane } else { (plane * rows + row) * columns + column }
    }

    /// `skip` and `strides` say where the voxels of the array `info` lie in the decoded tile.
    pub async fn fetch(
        &self,
        info: &ArrayInfo,
        tile: [usize; 3],
        skip: usize,
        strides: [usize; 4],
    ) -> Result<Option<EncodedChunk>> {
        let TileGrid { shape, tile_shape: [height, _], .. } = self.grid;
        // The last strip may stop with the image.
        let rows = height.min(shape[0] - tile[1] * height);
        let decoded_len = rows * self.grid.row_bytes()..=height * self.grid.row_bytes();
        let bytes = match self.tiles[self.tile_number(tile)] {
            // GDAL's mark for a tile that was never written.
            (0, 0) => return Ok(None),
            (offset, len) if let Some(row_bytes) = self.plain_row_bytes => {
                let before = if self.is_banded { (tile[1] * height * row_bytes) as u64 } else { 0 };
                let needed = (rows * row_bytes) as u64;
                if len < before + needed {
                    return Err(Error::corrupt(format!(
                        "it lists {len} bytes, too few for its voxels"
                    )));
                }
                self.location.fetch_exact(offset.saturating_add(before), needed).await?
            }
            (offset, len) => self.location.fetch_exact(offset, len).await?,
        };
        let layout = ChunkLayout { skip, strides, big_endian: self.big_endian };
        let chunk = EncodedChunk::new(bytes, info).codecs(self.codecs.clone());
        Ok(Some(chunk.decoded_len(decoded_len).layout(layout)))
    }
}
