//! From a page's tags to our description of its tiles' encoding.

use std::sync::Arc;

use serde_json::Value;
use tiff::{decoder::IfdDecoder, tags::Tag};

use super::{
    grid::TileGrid,
    tags::{bytes, value},
};
use crate::{
    DataType, Error, Result,
    codec::{self, Bits, Codec, CodecId, Codecs, Compression, Jpeg, Predictor, ReversedBits},
};

const YCBCR: u64 = 6;
const JPEG: u64 = 7;

/// What a page's own tags do not say about its bytes.
#[derive(Clone, Copy)]
pub(super) struct Dialect {
    pub big_endian: bool,
    pub is_geotiff: bool,
}

pub(super) struct Encoding {
    pub codecs: Codecs,
    /// The byte order of the decoded voxels.
    pub big_endian: bool,
    /// The length of a row in the file, unless it is compressed.
    pub plain_row_bytes: Option<usize>,
}

/// The narrowest type that holds a sample.
pub(super) fn data_type(tags: &mut IfdDecoder) -> Result<DataType> {
    let (format, bits) = (value(tags, Tag::SampleFormat, 1)?, value(tags, Tag::BitsPerSample, 1)?);
    let whole = if (1..32).contains(&bits) { bits.next_power_of_two().max(8) } else { bits };
    DataType::parse(&match (format, bits) {
        (1 | 4, 1) => "bool".into(),
        (1 | 4, _) => format!("uint{whole}"),
        (2, _) => format!("int{whole}"),
        (3, 24) => "float32".into(),
        (3, _) => format!("float{bits}"),
        _ => {
            return Err(Error::unsupported(format!("the sample format {format} is not supported")));
        }
    })
}

impl Encoding {
    pub fn new(tags: &mut IfdDecoder, grid: &TileGrid, dialect: Dialect) -> Result<Self> {
        let Dialect { big_endian, is_geotiff } = dialect;
        let (code, width) =
            (value(tags, Tag::Compression, 1)?, value(tags, Tag::BitsPerSample, 1)?);
        let is_ycbcr = value(tags, Tag::PhotometricInterpretation, 1)? == YCBCR;
        let is_subsampled = is_ycbcr && !matches!(value(tags, Tag::ChromaSubsampling, 2), Ok(1));
        if is_subsampled && (code != JPEG || grid.samples_per_tile != grid.samples) {
            return Err(Error::unsupported(
                "subsampled YCbCr is not supported, except in interleaved JPEG",
            ));
        }
        if code == JPEG {
            if width != 8 {
                return Err(Error::unsupported(format!(
                    "JPEG with samples of {width} bits is not supported"
                )));
            }
            let (width, samples) = (grid.tile_shape[1], grid.samples_per_tile);
            let jpeg =
                Jpeg { tables: bytes(tags, Tag::JPEGTables)?.into(), is_ycbcr, width, samples };
            let codecs = Codecs::from([Arc::new(jpeg) as _]);
            return Ok(Self { codecs, big_endian, plain_row_bytes: None });
        }

        let (width, data_type) = (width as usize, grid.data_type);
        let row_samples = grid.tile_shape[1].saturating_mul(grid.samples_per_tile);
        let low_byte_first = match (width, data_type) {
            (24, DataType::F32) => !big_endian,
            // GDAL packs these high byte first, and libtiff then swaps them for a big-endian file.
            (24, _) => big_endian && is_geotiff,
            _ => false,
        };
        let bits = Some(Bits { width, row_samples, data_type, low_byte_first })
            .filter(|_| width != 8 * data_type.size());
        let row_bytes = bits.map_or(grid.row_bytes(), Bits::row_bytes);
        let mut codecs = Vec::from_iter(bits.map(|bits| Arc::new(bits) as Arc<dyn Codec>));
        let compression = compression(code)?;
        let plain_row_bytes = compression.is_none().then_some(row_bytes);
        if let Some(compression) = compression {
            match (value(tags, Tag::Predictor, 1)?, width) {
                (1, _) => {}
                (code @ (2 | 3), 8 | 16 | 32 | 64) | (code @ 3, 24) => {
                    codecs.push(Arc::new(Predictor {
                        is_for_floats: code == 3,
                        row_bytes,
                        samples_per_pixel: grid.samples_per_tile,
                        sample_bytes: width / 8,
                        big_endian,
                    }));
                }
                (code, _) => {
                    return Err(Error::unsupported(format!(
                        "the predictor {code} is not supported for {width} bits"
                    )));
                }
            }
            codecs.push(compression);
        }
        if value(tags, Tag::FillOrder, 1)? == 2 {
            codecs.push(Arc::new(ReversedBits));
        }
        Ok(Self {
            codecs: codecs.into(),
            big_endian: big_endian && bits.is_none(),
            plain_row_bytes,
        })
    }
}

fn compression(code: u64) -> Result<Option<Arc<dyn Codec>>> {
    if let Some(codec) = codec::registered(CodecId::Tiff(code), &Value::Null)? {
        return Ok(Some(codec));
    }
    let name = match code {
        1 => return Ok(None),
        5 => return Ok(Some(Arc::new(Compression::Lzw))),
        8 | 32946 => return Ok(Some(Arc::new(Compression::Zlib))),
        32773 => return Ok(Some(Arc::new(Compression::PackBits))),
        50000 => return Ok(Some(Arc::new(Compression::Zstd))),
        2..=4 => "CCITT fax",
        6 => "old-style JPEG",
        33003 | 33005 | 34712 => "JPEG 2000",
        34887 => "LERC",
        34925 => "LZMA",
        50001 => "WebP",
        50002 | 52546 => "JPEG XL",
        _ => "unknown",
    };
    Err(Error::unsupported(format!("the compression {code} ({name}) is not supported")))
}
