//! From Zarr's metadata to our description of a chunk's encoding.

use std::sync::Arc;

use itertools::Itertools;
use serde_json::Value;

use crate::codec::{Codec, Compression};

/// How the innermost chunks are stored.
#[derive(Default)]
pub(super) struct Encoding {
    /// The stored axes, from the slowest to the fastest in memory.
    pub order: Vec<usize>,
    pub big_endian: bool,
    pub codecs: Arc<[Codec]>,
    pub sharding: Option<Sharding>,
    /// As the metadata spells them.
    pub names: Vec<String>,
}

pub(super) struct Sharding {
    pub chunk_shape: Vec<u64>,
    pub index: Box<Encoding>,
    pub index_is_first: bool,
}

impl Encoding {
    pub fn of_v2(metadata: &Value, rank: usize) -> Result<Self, String> {
        let filters = metadata["filters"].as_array().into_iter().flatten();
        let codecs = filters.chain([&metadata["compressor"]]).filter(|codec| !codec.is_null());
        let names: Vec<String> =
            codecs.map(|codec| codec["id"].as_str().unwrap_or("without an id").into()).collect();
        Ok(Self {
            order: if metadata["order"] == "F" {
                (0..rank).rev().collect()
            } else {
                (0..rank).collect()
            },
            big_endian: metadata["dtype"]
                .as_str()
                .is_some_and(|code| code.starts_with('>') && !code.ends_with('1')),
            codecs: names.iter().map(|name| byte_codec(name)).collect::<Result<_, _>>()?,
            sharding: None,
            names,
        })
    }

    pub fn of_v3(codecs: &Value, rank: usize) -> Result<Self, String> {
        let codecs =
            codecs.as_array().filter(|codecs| !codecs.is_empty()).ok_or("it lists no codecs")?;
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
                        return Err(format!(
                            "the transpose order {} is not valid",
                            settings["order"]
                        ));
                    }
                    encoding.order = order.iter().map(|&axis| encoding.order[axis]).collect();
                }
                "sharding_indexed" if codecs.len() == 1 => return Self::of_shards(settings, rank),
                "sharding_indexed" => {
                    return Err("codecs around sharding_indexed are not supported".into());
                }
                _ => byte_codecs.push(byte_codec(name)?),
            }
        }
        Ok(Self { codecs: byte_codecs.into(), ..encoding })
    }

    fn of_shards(settings: &Value, rank: usize) -> Result<Self, String> {
        let mut inner = Self::of_v3(&settings["codecs"], rank)?;
        let index = Self::of_v3(&settings["index_codecs"], rank + 1)?;
        if inner.sharding.is_some() {
            return Err("shards within shards are not supported".into());
        }
        if index.names.iter().any(|name| name != "bytes" && name != "crc32c") {
            return Err(format!("the index codecs {:?} are not supported", index.names));
        }
        inner.names.insert(0, "sharding_indexed".into());
        inner.sharding = Some(Sharding {
            chunk_shape: serde_json::from_value(settings["chunk_shape"].clone())
                .unwrap_or_default(),
            index: Box::new(index),
            index_is_first: choice(settings, "index_location", ["end", "start"])?,
        });
        Ok(inner)
    }
}

/// Whether a setting is the second of its two words. The first is the default.
fn choice(settings: &Value, name: &str, [first, second]: [&str; 2]) -> Result<bool, String> {
    match &settings[name] {
        word if word.is_null() || word == first => Ok(false),
        word if word == second => Ok(true),
        word => Err(format!("the {name} {word} is neither {first} nor {second}")),
    }
}

fn byte_codec(name: &str) -> Result<Codec, String> {
    use Compression::{Blosc, Gzip, Lz4, Zlib, Zstd};

    let plain = name.strip_prefix("numcodecs.").unwrap_or(name);
    match [Blosc, Gzip, Lz4, Zlib, Zstd].into_iter().find(|compression| compression.name() == plain)
    {
        Some(compression) => Ok(Codec::Compression(compression)),
        None if name == "crc32c" => Ok(Codec::Crc32c),
        None => Err(format!("the codec {name} is not supported")),
    }
}
