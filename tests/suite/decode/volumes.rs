//! Whole volumes, into images and through the cache and the loader.

use std::{fs, sync::Arc};

use itertools::iproduct;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use voxfeed::{
    Decode, Sampler, Values,
    io::{Block, OpenOptions, Reader},
    prelude::*,
};
use zarrs::{array::Array, filesystem::FilesystemStore};

use super::{
    CONTENTS, Content, damage,
    files::{Stored, lzw},
};
use crate::support::*;

fn lz4(bytes: &[u8]) -> Vec<u8> {
    lz4_flex::compress_prepend_size(bytes)
}

/// Big-endian, in chunks that match neither bricks nor the array's edge. Every fifth is absent.
fn patchy_zarr() -> Stored {
    let zarr = Stored::zarr(&[50, 70, 45], &[21, 30, 17], ">u2", json!({"id": "lz4"}));
    let mut rng = rng(3);
    for (number, (z, y, x)) in iproduct!(0..3, 0..3, 0..3).enumerate().filter(|it| it.0 % 5 > 0) {
        let voxels = CONTENTS[number % 4].bytes(2 * 21 * 30 * 17, &mut rng);
        zarr.put(&format!("{z}.{y}.{x}"), &lz4(&voxels));
    }
    zarr
}

fn striped_tiff(shape: [usize; 2], rows: usize) -> (Stored, Vec<u8>) {
    let voxels = Content::Repetitive.bytes(shape[0] * shape[1], &mut rng(4));
    let strips = Vec::from_iter(voxels.chunks(rows * shape[1]).map(lzw));
    (Stored::tiff(shape, rows, &strips), voxels)
}

fn read<const D: usize>(
    sampler: &mut Sampler,
    volume: &Volume,
    origin: [i64; D],
    shape: [usize; D],
) -> Result<Vec<u8>, BoxError> {
    Ok(sampler.read(volume, origin, shape)?.download()?.to_vec())
}

#[test]
fn boxes_equal_the_hosts_inside_and_over_the_edges() {
    let (zarr, reader) = (patchy_zarr(), Reader::builder().build().unwrap());
    let [on_host, on_device] = [Decode::Host, Decode::Device].map(|it| zarr.open(it).unwrap());
    let mut sampler = sampler(TINY_CACHE);
    let boxes = [
        ([0; 3], [50, 70, 45]),
        ([-3, -1, -9], [60, 77, 70]),
        ([20, 29, 16], [2, 2, 2]),
        ([49, 69, 44], [1, 1, 1]),
        ([500, 0, 0], [3, 3, 3]),
        ([5, 5, 5], [4, 0, 4]),
    ];
    for (origin @ [z, y, x], shape @ [depth, height, width]) in boxes {
        let block = Block::new([0, z, y, x], [1, depth, height, width]);
        let expected = reader.read(&on_host, block).unwrap();
        assert!(read(&mut sampler, &on_device, origin, shape).unwrap() == expected, "{block:?}");
    }
    let statistics = sampler.statistics();
    assert_eq!((statistics.brick_misses, statistics.chunks.misses), (0, 0));
    assert!(statistics.fetched_bytes > 0);
    for volume in [&on_host, &on_device] {
        assert_fails_with(sampler.read(volume, [1 << 40, 0, 0], [2; 3]), "2^30");
    }
}

#[test]
fn crops_of_both_kinds_of_volume_share_a_tiny_cache() {
    let zarr = patchy_zarr();
    let [on_host, on_device] = [Decode::Host, Decode::Device].map(|it| zarr.open(it).unwrap());
    let (mut sampler, mut rng) = (sampler(TINY_CACHE), rng(5));
    for _ in 0..20 {
        let (origin, axes) =
            ([(); 3].map(|()| rng.random_range(-9.0..60.0)), random_axes(&mut rng));
        let crops = [&on_device, &on_host].map(|it| Crop::oriented(it, origin, axes, [31, 25, 40]));
        let voxels = sampler.sample(&crops, Values::Stored).unwrap().to_vec::<u16>().unwrap();
        let (actual, expected) = voxels.split_at(voxels.len() / 2);
        assert!(actual == expected, "{origin:?}");
    }
}

#[test]
fn thousands_of_strips_come_in_several_parcels() {
    let shape = [2 * 4500 + 1, 11];
    let (tiff, voxels) = striped_tiff(shape, 2);
    let (volume, mut sampler) = (tiff.open(Decode::Device).unwrap(), sampler(ROOMY_CACHE));
    assert!(read(&mut sampler, &volume, [0, 0], shape).unwrap() == voxels);
    let cached = sampler.sample(&[Crop::aligned(&volume, [0, 0], shape)], Values::Stored).unwrap();
    assert!(cached.to_vec::<u8>().unwrap() == voxels);
}

#[test]
fn chunks_that_overflow_their_buffer_arrive_whole() {
    // Noise grows under LZ4, so these four take a little more than the 64 MiB that they decode to.
    const CHUNK: usize = 16 << 20;
    let zarr = Stored::zarr(&[4, CHUNK], &[1, CHUNK], "|u1", json!({"id": "lz4"}));
    let mut voxels = vec![0u8; 4 * CHUNK];
    rng(6).fill(&mut voxels[..]);
    for (row, chunk) in voxels.chunks(CHUNK).enumerate() {
        zarr.put(&format!("{row}.0"), &lz4(chunk));
    }
    let (volume, mut sampler) = (zarr.open(Decode::Device).unwrap(), sampler(TINY_CACHE));
    assert!(read(&mut sampler, &volume, [0, 0], [4, CHUNK]).unwrap() == voxels);
    assert!(sampler.statistics().fetched_bytes > 64 << 20);
}

#[test]
fn a_bad_chunk_is_named_and_never_cached() {
    let zarr = Stored::zarr(&[32, 32, 64], &[32; 3], "|u1", json!({"id": "lz4"}));
    let voxels = Content::Smooth.bytes(32 * 32 * 32, &mut rng(7));
    let sound = lz4(&voxels);
    zarr.put("0.0.0", &sound);
    let (volume, mut sampler) = (zarr.open(Decode::Device).unwrap(), sampler(16 << 20));
    let crop = |x| Crop::aligned(&volume, [0, 0, x], [32; 3]);
    for (bad, cause) in [
        (sound[..sound.len() - 3].to_vec(), "corrupt or cut short"),
        (Vec::new(), "cut short"),
        (lz4(&voxels[1..]), "32767 bytes of voxels, not 32768"),
        (lz4(&voxels.repeat(2)), "past its declared size"),
        (vec![0; 2 << 20], "far too many"),
    ] {
        zarr.put("0.0.1", &bad);
        assert_fails_with(sampler.sample(&[crop(0), crop(32)], Values::Stored), "chunk 0.0.1: ");
        assert_fails_with(sampler.sample(&[crop(32)], Values::Stored), cause);
        assert_fails_with(sampler.read(&volume, [0; 3], [32, 32, 64]), cause);
    }
    zarr.put("0.0.1", &sound);
    let both = sampler.sample(&[crop(0), crop(32)], Values::Stored).unwrap();
    assert!(both.to_vec::<u8>().unwrap() == voxels.repeat(2));
    // The sound neighbour and the brick of fill values were loaded once, and the other each time.
    assert_eq!(sampler.statistics().brick_misses, 2 + 2 * 5 + 1);
}

#[test]
fn damaged_blosc_chunks_never_decode_to_other_voxels_than_on_the_host() {
    const CHUNKS: usize = 150;
    const WIDTH: usize = 3000;
    let (mut sampler, reader) = (sampler(TINY_CACHE), Reader::builder().build().unwrap());
    for shuffle in 0..3 {
        let blosc = json!({"id": "blosc", "cname": "lz4", "clevel": 5, "shuffle": shuffle, "blocksize": 1024});
        let zarr = Stored::zarr(&[CHUNKS, WIDTH], &[1, WIDTH], "<u2", blosc);
        let array = Array::open(Arc::new(FilesystemStore::new(&zarr.path).unwrap()), "/").unwrap();
        let [on_host, on_device] = [Decode::Host, Decode::Device].map(|it| zarr.open(it).unwrap());
        let (mut rng, mut outcomes) = (rng(shuffle), [0; 2]);
        for row in 0..CHUNKS {
            let voxels = CONTENTS[row % 4].bytes(2 * WIDTH, &mut rng);
            let values: Vec<u16> = bytemuck::pod_collect_to_vec(&voxels);
            array.store_chunk(&[row as u64, 0], values).unwrap();
            let mut decode = || read(&mut sampler, &on_device, [row as i64, 0], [1, WIDTH]);
            assert!(decode().unwrap() == voxels);

            let name = format!("{row}.0");
            let mut bytes = fs::read(zarr.path.join(&name)).unwrap();
            damage(&mut bytes, &mut rng);
            zarr.put(&name, &bytes);
            let expected =
                reader.read(&on_host, Block::new([0, 0, row as i64, 0], [1, 1, 1, WIDTH]));
            match (decode(), expected) {
                (Ok(actual), Ok(expected)) => assert!(actual == expected, "{bytes:?}"),
                // liblz4 also refuses some streams that are unambiguous, for its own speed.
                (Ok(_), Err(_)) => continue,
                (Err(error), Ok(_)) => panic!("only the device refuses {bytes:?}: {error}"),
                (Err(error), Err(_)) => {
                    assert_fails_with(Err::<(), _>(error), &format!("chunk {name}: "));
                    outcomes[0] += 1;
                    continue;
                }
            }
            outcomes[1] += 1;
        }
        assert!(outcomes.iter().all(|&count| count > CHUNKS / 10), "{outcomes:?}");
    }
}

#[test]
fn only_a_compression_with_a_kernel_goes_to_the_device() {
    let zarr = |compressor| Stored::zarr(&[4, 4], &[4, 4], "|u1", compressor);
    assert_fails_with(zarr(json!({"id": "zstd"})).open(Decode::Device), "no kernel for zstd");
    assert!(!zarr(Value::Null).open(Decode::Device).unwrap().decodes_on_device());
    assert!(!zarr(json!({"id": "lz4"})).open(Decode::Host).unwrap().decodes_on_device());
    let huge = Stored::zarr(&[4, 4], &[1 << 15; 2], "|u1", json!({"id": "lz4"}));
    assert_fails_with(huge.open(Decode::Device), "limit of 512 MiB");
}

#[test]
fn auto_gives_a_gpu_the_large_boxes_of_lzw() {
    let (tiff, voxels) = striped_tiff([4096, 2048], 64);
    let (volume, mut sampler) = (tiff.open(Decode::Auto).unwrap(), sampler(ROOMY_CACHE));
    // Only the host's voxels go through the cache.
    assert!(read(&mut sampler, &volume, [0; 2], [4096, 2048]).unwrap() == voxels);
    assert_eq!(sampler.statistics().brick_misses == 0, device().cuda_index().is_some());
    assert_eq!(read(&mut sampler, &volume, [0; 2], [1, 9]).unwrap(), voxels[..9]);
    assert!(sampler.statistics().brick_misses > 0);

    let (on_host, mut sampler) = (tiff.open(Decode::Host).unwrap(), self::sampler(ROOMY_CACHE));
    assert!(read(&mut sampler, &on_host, [0; 2], [4096, 2048]).unwrap() == voxels);
    assert!(sampler.statistics().brick_misses > 0);
}

#[test]
fn auto_gives_a_gpu_the_bricks_of_small_chunks() {
    for (width, is_small) in [(512, true), (513, false)] {
        let (tiff, voxels) = striped_tiff([40, width], 16);
        let (volume, mut sampler) = (tiff.open(Decode::Auto).unwrap(), sampler(TINY_CACHE));
        assert!(read(&mut sampler, &volume, [0; 2], [40, width]).unwrap() == voxels);
        let on_host = sampler.statistics().chunks.misses > 0;
        assert_eq!(on_host, !is_small || device().cuda_index().is_none());
    }
}

#[test]
fn auto_leaves_the_bricks_of_a_stack_to_the_host() {
    let (tiff, voxels) = striped_tiff([40, 40], 16);
    fs::copy(&tiff.path, tiff.path.with_file_name("0.tif")).unwrap();
    fs::rename(&tiff.path, tiff.path.with_file_name("1.tif")).unwrap();
    let stack = Volume::open(tiff.path.parent().unwrap()).unwrap();
    let mut sampler = sampler(TINY_CACHE);
    assert!(read(&mut sampler, &stack, [0; 3], [2, 40, 40]).unwrap() == voxels.repeat(2));
    assert!(sampler.statistics().chunks.misses > 0);
}

#[test]
fn the_loader_draws_the_same_crops_either_way() {
    let (tiff, _) = striped_tiff([700, 900], 16);
    let batches = |decode| {
        let crops = RandomCrops::new([Case::new("band", tiff.open(decode).unwrap())], [60, 90], 50);
        let loader = DataLoader::builder(crops.unwrap())
            .batch_size(4)
            .device_cache_bytes(TINY_CACHE)
            .build(&burn_device())
            .unwrap();
        // What is abandoned must leave nothing behind for the next iteration.
        drop(loader.iter().next());
        let batch =
            |batch: voxfeed::Result<Batch<_>>| floats::<4>(batch.unwrap().tensor("band").unwrap());
        Vec::from_iter(loader.iter().map(batch))
    };
    let expected = batches(Decode::Host);
    assert!(!expected.is_empty() && batches(Decode::Device) == expected);
}

#[test]
#[ignore = "needs VOXFEED_REAL_DATA"]
fn every_real_file_with_a_kernel_decodes_to_its_hash() {
    let expected: Map<String, Value> =
        serde_json::from_slice(&fs::read(real_data().join("expected.json")).unwrap()).unwrap();
    let (mut sampler, mut lzw_files) = (sampler(TINY_CACHE), 0);
    for (name, expected) in &expected {
        let path = real_data().join(name);
        let is_lzw = Volume::open(&path).unwrap().info().codecs.contains(&"lzw".into());
        let mut decode = || {
            let volume = OpenOptions::default().decode(Decode::Device).open(&path)?;
            match (volume.info().shape, volume.info().axes.spatial_rank()) {
                ([.., y, x], 2) => read(&mut sampler, &volume, [0; 2], [y, x]),
                ([_, shape @ ..], _) => read(&mut sampler, &volume, [0; 3], shape),
            }
        };
        match decode() {
            Ok(voxels) => {
                assert_eq!(format!("{:x}", Sha256::digest(voxels)), expected["sha256"], "{name}");
                lzw_files += usize::from(is_lzw);
            }
            Err(error) => assert!(!is_lzw && error.to_string().contains("no kernel"), "{error}"),
        }
    }
    assert!(lzw_files > 0);
}
