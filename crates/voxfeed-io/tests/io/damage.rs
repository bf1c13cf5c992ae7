//! Data that is damaged, lost, or not what it should be.

use std::fs;

use rand::{RngExt, SeedableRng, rngs::StdRng};
use tempfile::TempDir;
use voxfeed_io::{Block, OpenOptions, Volume};

use crate::{
    fixtures::{CHUNK, Fixture, Format},
    server::Server,
    support::*,
};

#[test]
fn only_an_absent_chunk_reads_as_the_fill_value() {
    let Fixture { folder: _folder, path, first_file, .. } = Fixture::new(Format::ZarrV2);
    edit(&first_file, |bytes| bytes[100] ^= 0x55);
    assert_fails_with(read_whole(&path), "ZarrV2.zarr: cannot read chunk 0.0.0.0: its zlib data");

    fs::remove_file(&first_file).unwrap();
    let chunk = read(&Volume::open(&path).unwrap(), Block::new([0; 4], CHUNK)).unwrap();
    assert_eq!(chunk, [7, 0].repeat(CHUNK.iter().product()));

    fs::create_dir(&first_file).unwrap();
    assert_fails_with(read_whole(&path), "chunk 0.0.0.0");
}

#[test]
#[cfg(unix)]
fn lost_data_is_not_taken_for_an_absent_chunk() {
    for format in [Format::ZarrV3, Format::Shards] {
        let fixture = Fixture::new(format);
        for lost in ["c/0/0/0/0", "c/0/0", "c"].map(|key| fixture.path.join(key)) {
            fs::remove_file(&lost).or_else(|_| fs::remove_dir_all(&lost)).unwrap();
            std::os::unix::fs::symlink("nowhere", &lost).unwrap();
            assert_fails_with(
                read_whole(&fixture.path),
                &format!("{} leads nowhere", lost.display()),
            );
        }

        let volume = Volume::open(&fixture.path).unwrap();
        fs::remove_dir_all(&fixture.path).unwrap();
        assert_fails_with(read(&volume, fixture.model.bounds()), "has disappeared");
    }
}

#[test]
fn a_zstd_chunk_that_claims_a_terabyte_is_an_error() {
    let fixture = Fixture::new(Format::ZarrV3);
    // One segment with a size of eight bytes, then one block that repeats a byte.
    let header = [0x28, 0xb5, 0x2f, 0xfd, 0xe0];
    write(
        &fixture.first_file,
        [&header[..], &(1u64 << 40).to_le_bytes(), &[0x03, 0x30, 0, 9]].concat(),
    );
    assert_fails_with(read_whole(&fixture.path), "chunk c/0/0/0/0: its zstd data");

    write(&fixture.first_file, zstd::bulk::compress(&vec![0; 1 << 24], 1).unwrap());
    assert_fails_with(read_whole(&fixture.path), "chunk c/0/0/0/0: its zstd data");
}

#[test]
fn no_chunk_is_served_from_a_shard_that_lacks_bytes_in_its_middle() {
    for format in [Format::RawShards, Format::RawShardsIndexFirst] {
        let fixture = Fixture::new(format);
        let server = Server::new(fixture.folder.path());
        edit(&fixture.first_file, |bytes| drop(bytes.drain(1000..1002)));
        // The second chunk has moved, though its range still lies within the data.
        let moved = Block::new([0, 0, 0, CHUNK[3] as i64], CHUNK);
        for volume in [Volume::open(&fixture.path), Volume::open(server.url(&fixture.name))] {
            assert_fails_with(read(&volume.unwrap(), moved), "shard is cut short or damaged");
        }
    }
}

#[test]
fn a_flipped_bit_in_a_shards_index_is_an_error() {
    let fixture = Fixture::new(Format::RawShardsIndexFirst);
    edit(&fixture.first_file, |bytes| bytes[0] ^= 2);
    assert_fails_with(read_whole(&fixture.path), "index is damaged");
}

#[test]
fn metadata_may_start_with_a_byte_order_mark() {
    for (format, file) in [(Format::ZarrV2, ".zarray"), (Format::OmeZarr, "zarr.json")] {
        let fixture = Fixture::new(format);
        edit(&fixture.path.join(file), |bytes| drop(bytes.splice(..0, "\u{feff}".bytes())));
        fixture.model.assert_is(&Volume::open(&fixture.path).unwrap());
    }
}

#[test]
fn a_misspelt_setting_is_not_taken_for_the_default() {
    for (format, word, typo, cause) in [
        (Format::ZarrV3, r#""little""#, r#""BIG""#, r#"endian "BIG""#),
        (Format::ZarrV3, r#""zarr_format":3"#, r#""zarr_format":"3""#, r#"zarr_format "3""#),
        (Format::RawShardsIndexFirst, r#""start""#, r#""first""#, r#"index_location "first""#),
    ] {
        let fixture = Fixture::new(format);
        let file = fixture.path.join("zarr.json");
        write(&file, fs::read_to_string(&file).unwrap().replace(word, typo));
        assert_fails_with(Volume::open(&fixture.path), cause);
    }
}

#[test]
fn a_missing_slice_is_named() {
    let fixture = Fixture::new(Format::Slices);
    fs::remove_file(fixture.path.join("z9.TIF")).unwrap();
    assert_fails_with(Volume::open(&fixture.path), "a slice is missing between z8.TIF and z10.TIF");
}

/// Without a checksum, wrong voxels cannot be told from right ones. A panic can.
#[test]
fn scrambled_headers_give_an_error_or_a_whole_box() {
    let (mut rng, reader) = (StdRng::seed_from_u64(0), reader());
    let block = Block::new([0; 4], [2, 2, 70, 70]);
    let files = [
        (Format::TiledTiff, ""),
        (Format::StripTiff, ""),
        (Format::Npy, ""),
        (Format::Png, ""),
        (Format::ZarrV2, ".zarray"),
        (Format::Shards, "zarr.json"),
    ];
    for (format, file) in files {
        let fixture = Fixture::new(format);
        let path = if file.is_empty() { fixture.path.clone() } else { fixture.path.join(file) };
        let (whole, mut errors) = (fs::read(&path).unwrap(), 0);
        for _ in 0..300 {
            let mut bytes = whole.clone();
            let byte = &mut bytes[rng.random_range(0..whole.len().min(500))];
            *byte =
                if byte.is_ascii_digit() { rng.random_range(b'0'..=b'9') } else { rng.random() };
            write(&path, bytes);
            match Volume::open(&fixture.path).and_then(|volume| reader.read(&volume, block)) {
                Ok(voxels) => assert!(voxels.len().is_multiple_of(block.voxels())),
                Err(_) => errors += 1,
            }
        }
        assert!(errors > 0, "{format:?}");
    }
}

#[test]
fn what_is_not_an_array_is_refused_by_name() {
    let folder = TempDir::new().unwrap();
    let open = |name: &str, contents: &str| {
        write(&folder.path().join(name), contents);
        Volume::open(folder.path().join(name.split('/').next().unwrap()))
    };
    let zarray = |shape: &str, chunks: &str, dtype: &str| {
        let rest = r#""zarr_format": 2, "fill_value": null, "order": "C", "compressor": null, "filters": null"#;
        open(
            "v2/.zarray",
            &format!(r#"{{"shape": {shape}, "chunks": {chunks}, "dtype": "{dtype}", {rest}}}"#),
        )
    };
    assert_fails_with(Volume::open(folder.path().join("missing.zarr")), "missing.zarr: ");
    assert_fails_with(open("a.txt", ""), "unknown format");
    assert_fails_with(open("junk.npy", "junk"), "not a valid .npy");
    assert_fails_with(open("junk.png", "junk"), "not a valid PNG");
    assert_fails_with(open("junk.tif", "junk"), "cannot read it as TIFF");
    assert_fails_with(open("plain/notes.txt", ""), "not a Zarr array");
    assert_fails_with(open("group/.zgroup", "{}"), "Zarr group");
    assert_fails_with(open("broken/zarr.json", "{"), "Zarr metadata");
    assert_fails_with(open("list/zarr.json", "[]"), "Zarr metadata");
    assert_fails_with(zarray("[9]", "[9]", "|u1"), "1 dimensions");
    assert_fails_with(zarray("[9, 9]", "[9]", "|u1"), "Zarr metadata");
    assert_fails_with(zarray("[9, 9]", "[9, 0]", "|u1"), "Zarr metadata");
    assert_fails_with(zarray("[9, 9]", "[9, 9]", "<c8"), "<c8");
    assert_fails_with(zarray("[9, 9]", "[1000000, 1000000]", "|u1"), "limit of 2 GiB");
    assert_fails_with(zarray("[9, 18446744073709551615]", "[9, 9]", "|u1"), "axis longer than");
    assert_fails_with(Volume::open("ftp://127.0.0.1/a.zarr"), "the scheme ftp");

    let npy = Fixture::new(Format::Npy);
    assert_fails_with(OpenOptions::default().channels_at(4).open(&npy.path), "axis 4");
}

#[test]
fn a_header_with_random_damage_gives_an_error_or_voxels() {
    use Format::*;

    let (reader, mut rng) = (reader(), StdRng::seed_from_u64(0));
    for format in [Nifti, Nrrd, MetaImage, Mrc, Hdf5, ChunkedHdf5, N5, ZippedShards] {
        let fixture = Fixture::new(format);
        let whole = fs::read(&fixture.first_file).unwrap();
        // A zip archive has its directory at the end.
        let header = if format == ZippedShards {
            whole.len() - 600..whole.len()
        } else {
            0..whole.len().min(1200)
        };
        for _ in 0..300 {
            let mut damaged = whole.clone();
            for _ in 0..4 {
                damaged[rng.random_range(header.clone())] =
                    [0, 1, 0x7f, 0xff, rng.random()][rng.random_range(0..5)];
            }
            write(&fixture.first_file, damaged);
            let outcome = Volume::open(&fixture.path)
                .and_then(|it| reader.read(&it, Block::new([0; 4], CHUNK)));
            if let Err(error) = outcome {
                assert!(
                    error.to_string().contains(&fixture.name)
                        && !error.to_string().contains("panic"),
                    "{error}"
                );
            }
        }
    }
}

#[test]
fn an_hdf5_dataset_whose_name_is_no_path_is_an_error() {
    let fixture = Fixture::new(Format::Hdf5);
    edit(&fixture.path, |bytes| {
        let name = bytes.windows(3).position(|it| it == b"raw").unwrap();
        bytes[name..][..3].copy_from_slice(b"///");
    });
    assert_fails_with(Volume::open(&fixture.path), "Hdf5.h5");
}
