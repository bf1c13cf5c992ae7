//! From Zarr's metadata to our description of a chunk's encoding.

use std::sync::Arc;

use itertools::Itertools;
use serde_json::Value;

use crate::{
    Error, Result,
    codec::{self, Codec, CodecId, Codecs, Compression, Crc32c},
};

/// How the innermost chunks are stored.
#[derive(Default)]
pub(super) struct Encoding {
    /// The stored axes, from the slowest to the fastest in memory.
    pub order: Vec<usize>,
    pub big_endian: bool,
    pub codecs: Codecs,
    pub sharding: Option<Sharding>,
    /// The codecs' names, as the metadata spells them.
    pub names: Vec<String>,
}

pub(super) struct Sharding {
    pub chunk_shape: Vec<u64>,
    pub index_codecs: Codecs,
    pub index_is_big_endian: bool,
    pub index_is_first: bool,
}

impl Encoding {
    pub fn of_v2(metadata: &Value, rank: usize) -> Result<Self> {
        let filters = metadata["filters"].as_array().into_iter().flatten();
        let codecs = filters.chain([&metadata["compressor"]]).filter(|codec| !codec.is_null());
        let names: Vec<String> = codecs
            .clone()
            .map(|codec| codec["id"].as_str().unwrap_or("without an id").into())
            .collect();
        Ok(Self {
            order: if metadata["order"] == "F" {
                (0..rank).rev().collect()
            } else {
                (0..rank).collect()
            },
            big_endian: metadata["dtype"]
                .as_str()
                .is_some_and(|code| code.starts_with('>') && !code.ends_with('1')),
            codecs: names
                .iter()
                .zip(codecs)
                .map(|(name, settings)| byte_codec(name, settings))
                .try_collect()?,
            sharding: None,
            names,
        })
    }

    pub fn of_v3(codecs: &Value, rank: usize) -> Result<Self> {
        let codecs = codecs
            .as_array()
            .filter(|codecs| !codecs.is_empty())
            .ok_or_else(|| Error::corrupt("it lists no codecs"))?;
        let mut encoding = Self { order: (0..rank).collect(), ..Self::default() };
        let mut byte_codecs = Vec::new();
        for codec in codecs {
            let name = codec.as_str().or(codec["name"].as_str()).unwrap_or("without a name");
            let settings = &codec["configuration"];
            encoding.names.push(name.into());
            match name {
                "bytes" => encoding.big_endian = choice(settings, "endian", ["little", "big"])?,
                "transpose" => {
                    let order: Vec<usize> =
                        serde_json::from_value(settings["order"].clone()).unwrap_or_default();
                    if !order.iter().copied().sorted().eq(0..rank) {
                        return Err(Error::corrupt(format!(
                            "the transpose order {} is not valid",
                            settings["order"]
                        )));
                    }
                    encoding.order = order.iter().map(|&axis| encoding.order[axis]).collect();
                }
                "sharding_indexed" if codecs.len() == 1 => return Self::of_shards(settings, rank),
                "sharding_indexed" => {
                    return Err(Error::unsupported(
                        "codecs around sharding_indexed are not supported",
                    ));
                }
                _ => byte_codecs.push(byte_codec(name, settings)?),
            }
        }
        Ok(Self { codecs: byte_codecs.into(), ..encoding })
    }

    fn of_shards(settings: &Value, rank: usize) -> Result<Self> {
        let mut inner = Self::of_v3(&settings["codecs"], rank)?;
        let index = Self::of_v3(&settings["index_codecs"], rank + 1)?;
        if inner.sharding.is_some() {
            return Err(Error::unsupported("shards within shards are not supported"));
        }
        if index.names.iter().any(|name| name != "bytes" && name != "crc32c") {
            return Err(Error::unsupported(format!(
                "the index codecs {:?} are not supported",
                index.names
            )));
        }
        inner.names.insert(0, "sharding_indexed".into());
        inner.sharding = Some(Sharding {
            chunk_shape: serde_json::from_value(settings["chunk_shape"].clone())
                .unwrap_or_default(),
            index_codecs: index.codecs,
            index_is_big_endian: index.big_endian,
            index_is_first: choice(settings, "index_location", ["end", "start"])?,
        });
        Ok(inner)
    }
}

/// Whether a setting is the second of its two words. The first is the default.
fn choice(settings: &Value, name: &str, [first, second]: [&str; 2]) -> Result<bool> {
    match &settings[name] {
        word if word.is_null() || word == first => Ok(false),
        word if word == second => Ok(true),
        word => Err(Error::corrupt(format!("the {name} {word} is neither {first} nor {second}"))),
    }
}

fn byte_codec(name: &str, settings: &Value) -> Result<Arc<dyn Codec>> {
    use Compression::{Blosc, Gzip, Lz4, Zlib, Zstd};

    // A shard's index has a fixed length, so nothing may take the checksum's place.
    if name == Crc32c.name() {
        return Ok(Arc::new(Crc32c));
    }
    let plain = name.strip_prefix("numcodecs.").unwrap_or(name);
    let built_in = [Blosc, Gzip, Lz4, Zlib, Zstd].into_iter().find(|it| it.name() == plain);
    codec::registered(CodecId::Zarr(plain), settings)?
        .or_else(|| Some(Arc::new(built_in?)))
        .ok_or_else(|| Error::unsupported(format!("the codec {name} is not supported")))
}
