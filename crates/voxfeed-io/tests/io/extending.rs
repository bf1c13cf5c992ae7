//! Formats and codecs that a user registers. examples/custom_format.rs tests a whole format.

use std::{fs, sync::Arc};

use serde_json::{Value, json};
use tempfile::TempDir;
use voxfeed_io::{
    ArrayInfo, Axes, Block, DataType, Error, ErrorKind, OpenOptions, Result, Volume,
    codec::{self, Bytes, Codec, CodecId, Compression},
    conformance,
    formats::{self, RawArray},
    source::{ChunkIndex, ChunkLayout, EncodedChunk, Indices, Source, async_trait},
    store::{Location, Span},
};

use crate::{
    fixtures::{Fixture, Format},
    server::Server,
    support::*,
};

#[derive(Debug)]
struct Xor(u8);

impl Codec for Xor {
    fn name(&self) -> &str {
        "xor"
    }

    fn decode(&self, encoded: Bytes, _: usize) -> Result<Bytes> {
        Ok(encoded.iter().map(|byte| byte ^ self.0).collect())
    }
}

#[test]
fn a_registered_codec_serves_both_versions_of_zarr_with_its_settings() {
    let folder = TempDir::new().unwrap();
    let [v2, v3] = ["v2.zarr", "v3.zarr"].map(|name| folder.path().join(name));
    let stored = [1, 2, 3, 4].map(|voxel: u8| voxel ^ 0x5a);
    let compressor = json!({ "id": "xor", "key": 0x5a });
    let metadata = json!({
        "zarr_format": 2, "shape": [2, 2], "chunks": [2, 2], "dtype": "|u1", "fill_value": 0,
        "order": "C", "filters": null, "compressor": compressor,
    });
    write(&v2.join(".zarray"), metadata.to_string());
    write(&v2.join("0.0"), stored);
    let metadata = json!({
        "zarr_format": 3, "node_type": "array", "shape": [2, 2], "data_type": "uint8", "fill_value": 0,
        "chunk_grid": { "name": "regular", "configuration": { "chunk_shape": [2, 2] } },
        "chunk_key_encoding": { "name": "default" },
        "codecs": [{ "name": "bytes" }, { "name": "numcodecs.xor", "configuration": { "key": 0x5a } }],
    });
    write(&v3.join("zarr.json"), metadata.to_string());
    write(&v3.join("c/0/0"), stored);
    assert_fails_with(Volume::open(&v2), "the codec xor is not supported");

    codec::register(CodecId::Zarr("xor"), |settings: &Value| {
        let key = settings["key"].as_u64().ok_or_else(|| Error::corrupt("xor has no key"))?;
        Ok(Arc::new(Xor(key as u8)))
    });
    for array in [v2, v3] {
        conformance::check_file(array, &[1u8, 2, 3, 4]);
    }
}

#[test]
fn a_registered_codec_serves_tiff() {
    let fixture = Fixture::new(Format::TiledTiff);
    let entry = |code: u32| [&[3, 1, 4, 0, 1, 0, 0, 0][..], &code.to_le_bytes()].concat();
    edit(&fixture.path, |bytes| {
        let at = bytes.windows(12).position(|window| window == entry(8)).unwrap();
        bytes[at..at + 12].copy_from_slice(&entry(65_000));
    });
    assert_fails_with(Volume::open(&fixture.path), "the compression 65000");
    codec::register(CodecId::Tiff(65_000), |_| Ok(Arc::new(Compression::Zlib)));
    fixture.model.assert_is(&Volume::open(&fixture.path).unwrap());
}

/// A byte for the height and one for the width, and then the pixels by columns.
fn open_columns(location: &Location, _: &OpenOptions) -> Result<Arc<dyn Source>> {
    let start = location.read_existing(Span::First(2))?;
    let &[height, width] = &start.bytes[..] else { return Err(Error::corrupt("it has no header")) };
    let shape = [1, 1, height.into(), width.into()];
    let info = ArrayInfo::new(location, "columns", Axes::Yx, shape, shape, DataType::U8);
    let layout = ChunkLayout { skip: 2, strides: [0, 0, 1, height.into()], big_endian: false };
    Ok(Arc::new(RawArray::new(location, start.file_len, info, layout)?))
}

#[test]
fn a_registered_format_is_known_by_its_extension_in_any_case_and_in_any_store() {
    let folder = TempDir::new().unwrap();
    let (path, server) = (folder.path().join("a.COL.raw"), Server::new(folder.path()));
    write(&path, [2, 3, 1, 4, 2, 5, 3, 6]);
    assert_eq!(Volume::open(&path).unwrap_err().kind(), ErrorKind::Unsupported);
    formats::Format::file(&["col.raw"], open_columns).register();
    conformance::check_file(&path, &[1u8, 2, 3, 4, 5, 6]);
    conformance::check_volume(
        &Volume::open(server.url("a.COL.raw")).unwrap(),
        &[1u8, 2, 3, 4, 5, 6],
    );
    fs::rename(&path, folder.path().join("acol.raw")).unwrap();
    assert_fails_with(Volume::open(folder.path().join("acol.raw")), ".col.raw");
}

/// Its first row is sound, its second panics, and its third claims more bytes than it has.
struct Faulty(ArrayInfo);

#[async_trait]
impl Source for Faulty {
    fn info(&self) -> &ArrayInfo {
        &self.0
    }

    async fn fetch(
        &self,
        [_, _, row, _]: ChunkIndex,
        _: Indices<'_>,
    ) -> Result<Option<EncodedChunk>> {
        assert_ne!(row, 1, "this panic is part of the test");
        let layout = ChunkLayout { skip: row as usize, ..ChunkLayout::c_order(self.0.chunk_shape) };
        Ok(Some(EncodedChunk::new(vec![7, 8], &self.0).layout(layout)))
    }
}

#[test]
fn a_faulty_format_gives_errors_and_no_wrong_voxels() {
    formats::Format::folder(|location, _| {
        // Other tests count their requests, so this leaves URLs alone.
        let marker = location.as_path().and_then(|folder| fs::read(folder.join("faulty")).ok());
        let Some(marker) = marker else { return Ok(None) };
        let chunk_shape = [1, 1, marker.len(), 2];
        let info =
            ArrayInfo::new(location, "faulty", Axes::Yx, [1, 1, 3, 2], chunk_shape, DataType::U8);
        Ok(Some(Arc::new(Faulty(info))))
    })
    .register();
    let folder = TempDir::new().unwrap();
    write(&folder.path().join("faulty"), "");
    assert_fails_with(Volume::open(folder.path()), "chunks of [1, 1, 0, 2] cannot make the shape");

    write(&folder.path().join("faulty"), "1");
    let volume = Volume::open(folder.path()).unwrap();
    let row = |y| read(&volume, Block::new([0, 0, y, 0], [1, 1, 1, 2]));
    assert_eq!(row(0).unwrap(), [7, 8]);
    assert_fails_with(row(1), "cannot read chunk 0.0.1.0: its format panicked");
    assert_fails_with(row(2), "over 4 bytes, but promises only 2");
}

#[test]
#[should_panic = "has other voxels"]
fn the_conformance_suite_notices_one_wrong_voxel() {
    conformance::check_volume(
        &Volume::from_vec(&[2, 2], vec![1u8, 2, 3, 4]).unwrap(),
        &[1u8, 2, 3, 5],
    );
}
