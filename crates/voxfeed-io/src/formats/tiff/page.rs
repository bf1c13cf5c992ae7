//! One 2D image of a TIFF: its grid of tiles or strips, and where they lie.

use std::sync::Arc;

use tiff::{decoder::IfdDecoder, tags::Tag};

use super::file::invalid;
use crate::{
    DataType,
    codec::{Codec, Compression, Encoded, Predictor},
    source::MAX_CHUNK_BYTES,
    store::Location,
};

const YCBCR: u64 = 6;
const IMAGE_DEPTH: Tag = Tag::Unknown(32997);
/// An uncompressed plane in one remote strip is fetched in bands of about this size.
const BAND_BYTES: usize = 256 << 10;

/// What all pages of a stack must share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Grid {
    pub samples: usize,
    pub shape: [usize; 2],
    pub data_type: DataType,
    /// All samples, or one if they are stored in planes.
    pub samples_per_tile: usize,
    /// A strip is a tile as wide as the image.
    pub tile_shape: [usize; 2],
}

impl Grid {
    fn row_bytes(&self) -> usize {
        self.tile_shape[1].saturating_mul(self.samples_per_tile * self.data_type.size())
    }

    fn tiles(&self) -> [usize; 3] {
        let along = |axis: usize| self.shape[axis].div_ceil(self.tile_shape[axis]);
        [self.samples / self.samples_per_tile, along(0), along(1)]
    }
}

#[derive(Clone)]
pub(super) struct Page {
    pub location: Location,
    pub grid: Grid,
    pub codecs: Arc<[Codec]>,
    big_endian: bool,
    /// The offset and length of each tile.
    tiles: Vec<(u64, u64)>,
    /// Whether each of `tiles` is a whole plane, and the grid's tiles are bands of it.
    is_banded: bool,
}

impl Page {
    pub fn new(
        location: Location,
        tags: &mut IfdDecoder,
        big_endian: bool,
    ) -> Result<Self, String> {
        let is_tiled = tags.find_entry(Tag::TileWidth).is_some();
        let mut list = |tag| {
            Ok::<_, String>(
                tags.find_tag_unsigned_vec::<u64>(tag).map_err(invalid)?.unwrap_or_default(),
            )
        };
        let (offsets, lengths) = match is_tiled {
            true => (list(Tag::TileOffsets)?, list(Tag::TileByteCounts)?),
            false => (list(Tag::StripOffsets)?, list(Tag::StripByteCounts)?),
        };
        let mut value = |tag, default: u64| match list(tag)?[..] {
            [] => Ok(default),
            [first, ref rest @ ..]
                if rest.iter().all(|&other| other == first) && first <= u32::MAX.into() =>
            {
                Ok(first)
            }
            ref values => Err(format!("the values {values:?} of {tag:?} are not supported")),
        };

        let shape = [value(Tag::ImageLength, 0)?, value(Tag::ImageWidth, 0)?];
        let tile_shape = match is_tiled {
            true => [value(Tag::TileLength, 0)?, value(Tag::TileWidth, 0)?],
            false => [value(Tag::RowsPerStrip, shape[0])?.min(shape[0]), shape[1]],
        };
        let samples = value(Tag::SamplesPerPixel, 1)? as usize;
        let mut grid = Grid {
            samples,
            shape: shape.map(|length| length as usize),
            data_type: data_type(value(Tag::SampleFormat, 1)?, value(Tag::BitsPerSample, 1)?)?,
            samples_per_tile: if value(Tag::PlanarConfiguration, 1)? == 2 { 1 } else { samples },
            tile_shape: tile_shape.map(|length| length as usize),
        };
        if samples == 0 || shape.contains(&0) || tile_shape.contains(&0) {
            return Err(format!(
                "an image of {shape:?} with {samples} samples in tiles of {tile_shape:?} is not valid"
            ));
        }

        let mut codecs = Vec::new();
        if let Some(compression) = compression(value(Tag::Compression, 1)?)? {
            codecs.extend(
                predictor(value(Tag::Predictor, 1)?, &grid, big_endian)?.map(Codec::Predictor),
            );
            codecs.push(Codec::Compression(compression));
        }
        if value(Tag::PhotometricInterpretation, 1)? == YCBCR
            && value(Tag::ChromaSubsampling, 2) != Ok(1)
        {
            return Err("subsampled YCbCr is not supported".into());
        }
        if value(IMAGE_DEPTH, 1)? != 1 {
            return Err("volumetric tiles (ImageDepth) are not supported".into());
        }
        if value(Tag::FillOrder, 1)? != 1 {
            return Err("reversed bits (FillOrder 2) are not supported".into());
        }
        // An uncompressed tile is read by range, so its size costs nothing.
        let tile_bytes = grid.row_bytes().saturating_mul(grid.tile_shape[0]);
        if tile_bytes > if codecs.is_empty() { isize::MAX as usize } else { MAX_CHUNK_BYTES } {
            return Err(format!(
                "a tile or strip of {tile_shape:?} is larger than the limit of 2 GiB"
            ));
        }
        let needed = grid.tiles().into_iter().fold(1, usize::saturating_mul);
        if offsets.len() != needed || lengths.len() != needed {
            return Err(format!(
                "a page lists {} offsets and {} lengths for {needed} tiles or strips",
                offsets.len(),
                lengths.len()
            ));
        }
        let is_banded = matches!(location, Location::Remote(..))
            && codecs.is_empty()
            && grid.tile_shape == grid.shape;
        if is_banded {
            grid.tile_shape[0] = (BAND_BYTES / grid.row_bytes()).clamp(1, grid.shape[0]);
        }
        Ok(Self {
            is_banded,
            location,
            grid,
            codecs: codecs.into(),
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

    /// The number of the tile at `[plane, row, column]`.
    pub fn tile_number(&self, [plane, row, column]: [usize; 3]) -> usize {
        let [_, rows, columns] = self.grid.tiles();
        if self.is_banded { plane } else { (plane * rows + row) * columns + column }
    }

    pub async fn fetch(&self, tile: [usize; 3]) -> Result<Option<Encoded>, String> {
        let Grid { shape, samples_per_tile, tile_shape: [height, width], .. } = self.grid;
        // The last strip may stop with the image.
        let rows = height.min(shape[0] - tile[1] * height);
        let decoded_len = rows * self.grid.row_bytes()..=height * self.grid.row_bytes();
        let bytes = match self.tiles[self.tile_number(tile)] {
            // GDAL's mark for a tile that was never written.
            (0, 0) => return Ok(None),
            (offset, len) if self.codecs.is_empty() => {
                let before = if self.is_banded { (tile[1] * decoded_len.end()) as u64 } else { 0 };
                let needed = *decoded_len.start() as u64;
                if len < before + needed {
                    return Err(format!("it lists {len} bytes, too few for its voxels"));
                }
                self.location.fetch_exact(offset.saturating_add(before), needed).await?
            }
            (offset, len) => self.location.fetch_exact(offset, len).await?,
        };
        let strides = [1, 0, width * samples_per_tile, samples_per_tile];
        Ok(Some(Encoded {
            bytes,
            codecs: Arc::clone(&self.codecs),
            decoded_len,
            skip: 0,
            strides,
            big_endian: self.big_endian,
        }))
    }
}

fn data_type(format: u64, bits: u64) -> Result<DataType, String> {
    let kind = match format {
        1 | 4 => "uint",
        2 => "int",
        3 => "float",
        _ => return Err(format!("the sample format {format} is not supported")),
    };
    DataType::parse(&format!("{kind}{bits}"))
}

fn compression(code: u64) -> Result<Option<Compression>, String> {
    let name = match code {
        1 => return Ok(None),
        5 => return Ok(Some(Compression::Lzw)),
        8 | 32946 => return Ok(Some(Compression::Zlib)),
        32773 => return Ok(Some(Compression::PackBits)),
        50000 => return Ok(Some(Compression::Zstd)),
        2..=4 => "CCITT fax",
        6 | 7 => "JPEG",
        33003 | 33005 | 34712 => "JPEG 2000",
        34887 => "LERC",
        34925 => "LZMA",
        50001 => "WebP",
        _ => "unknown",
    };
    Err(format!("the compression {code} ({name}) is not supported"))
}

fn predictor(code: u64, grid: &Grid, big_endian: bool) -> Result<Option<Predictor>, String> {
    match code {
        1 => Ok(None),
        2 | 3 => Ok(Some(Predictor {
            is_for_floats: code == 3,
            row_bytes: grid.row_bytes(),
            samples_per_pixel: grid.samples_per_tile,
            sample_bytes: grid.data_type.size(),
            big_endian,
        })),
        _ => Err(format!("the predictor {code} is not supported")),
    }
}

impl std::fmt::Display for Grid {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { samples, shape, data_type, samples_per_tile, tile_shape } = self;
        write!(
            f,
            "{samples} × {shape:?} of {data_type} in pieces of {samples_per_tile} × {tile_shape:?}"
        )
    }
}
