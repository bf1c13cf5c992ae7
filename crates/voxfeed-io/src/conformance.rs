//! The tests that every format must pass. voxfeed's own formats do, and a new one calls them from its tests.
//!
//! Write a small array with the format's own tool, with several chunks of which some reach over its edge.
//! Then give [`check_file`] its path and its voxels.

use std::{array::from_fn, fs, path::Path};

use itertools::Itertools;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::{Block, Element, ErrorKind, OpenOptions, Reader, Result, Volume, array::is_all};

/// Runs all tests on the local file or folder at `path`, which must hold `voxels` in CZYX order.
///
/// Besides those of [`check_volume`], it picks channels, and asks for what the file lacks. It also cuts each
/// file of a temporary copy short, which must give [`ErrorKind::Corrupt`] or leave the voxels as they are.
///
/// # Panics
///
/// At the first test that fails.
pub fn check_file<T: Element>(path: impl AsRef<Path>, voxels: &[T]) {
    let path = path.as_ref();
    let volume = Volume::open(path).expect("the array opens");
    check_volume(&volume, voxels);
    let voxels = bytemuck::cast_slice(voxels);
    check_options(path, &volume, voxels);
    check_cut_files(&volume, voxels);
}

/// Reads boxes of `volume`, which must hold `voxels` in CZYX order: inside, across and beyond its edges,
/// with and without a cache, and many at once. The volume may be remote.
///
/// # Panics
///
/// If a read fails or gives other voxels.
pub fn check_volume<T: Element>(volume: &Volume, voxels: &[T]) {
    let (info, voxels) = (volume.info(), bytemuck::cast_slice(voxels));
    assert_eq!(info.data_type.size(), size_of::<T>(), "the voxel size of {volume:?}");
    assert_eq!(info.bounds().voxels() * size_of::<T>(), voxels.len(), "the size of {volume:?}");
    let blocks = test_blocks(volume);
    let expected = Vec::from_iter(blocks.iter().map(|&block| cut_out(volume, voxels, block)));

    for cache_bytes in [0, 64 << 20] {
        let reader = reader(cache_bytes);
        for (&block, expected) in blocks.iter().zip(&expected) {
            let found = reader.read(volume, block).expect("the box can be read");
            assert!(found == *expected, "{block:?} of {volume:?} has other voxels");
        }
    }
    let together = Vec::from_iter(blocks.iter().map(|&block| (volume, block)));
    let (expected, reader) = (expected.concat(), reader(64 << 20));
    let mut dirty = vec![0xaa; expected.len()];
    reader.read_into(&together, &mut dirty).expect("all boxes can be read at once");
    assert!(dirty == expected, "all boxes of {volume:?} at once have other voxels");

    let stored: Vec<_> =
        reader.stored_chunks(volume).collect::<Result<_>>().expect("chunks can be listed");
    for chunk in info.bounds().split(info.chunk_shape).filter(|chunk| !stored.contains(chunk)) {
        let is_blank = is_all(&cut_out(volume, voxels, chunk), &info.fill);
        assert!(is_blank, "{chunk:?} of {volume:?} has voxels, but is not listed as stored");
    }
}

fn reader(cache_bytes: usize) -> Reader {
    Reader::builder().workers(2).cache_bytes(cache_bytes).build().expect("threads can start")
}

fn test_blocks(volume: &Volume) -> Vec<Block> {
    let (shape, chunk_shape) = (volume.info().shape, volume.info().chunk_shape);
    let mut blocks = vec![
        Block::new([0; 4], shape),
        Block::new([-1; 4], shape.map(|length| length + 2)),
        Block::new(chunk_shape.map(|length| length as i64 - 1), [2; 4]),
        Block::new(shape.map(|length| length as i64 - 1), [1; 4]),
        Block::new([0, 0, -9, 1 << 40], [1, 1, 2, 3]),
        Block::new([0; 4], [1, 1, 0, 5]),
        Block::new([0; 4], [0; 4]),
    ];
    let mut rng = StdRng::seed_from_u64(0);
    blocks.extend((0..16).map(|_| {
        let origin = from_fn(|axis| rng.random_range(-1..shape[axis] as i64));
        Block::new(origin, from_fn(|axis| rng.random_range(1..=shape[axis].min(150) + 1)))
    }));
    blocks
}

/// The plain reference: `block` of the array `voxels`, one voxel at a time.
fn cut_out(volume: &Volume, voxels: &[u8], block: Block) -> Vec<u8> {
    let (info, bounds) = (volume.info(), volume.info().bounds());
    let size = info.data_type.size();
    let voxel = |at: Block| match at.intersect(&bounds) {
        Some(_) => &voxels[bounds.index_of(at.origin, bounds.strides()) * size..][..size],
        None => &info.fill[..],
    };
    block.split([1; 4]).flat_map(voxel).copied().collect()
}

fn read_whole(volume: Result<Volume>) -> Result<Vec<u8>> {
    volume.and_then(|volume| reader(0).read(&volume, volume.info().bounds()))
}

fn check_options(path: &Path, volume: &Volume, voxels: &[u8]) {
    let (info, options) = (volume.info(), OpenOptions::default);
    let [channels, depth, height, width] = info.shape;
    let channel =
        |at| cut_out(volume, voxels, Block::new([at as i64, 0, 0, 0], [1, depth, height, width]));
    let picked = read_whole(options().channels([channels - 1, 0]).open(path))
        .expect("channels can be picked");
    assert!(
        picked == [channel(channels - 1), channel(0)].concat(),
        "picked channels of {volume:?}"
    );

    for lacking in [
        options().channels([channels]),
        options().level(info.levels),
        options().time(info.time_points),
        options().series(info.series),
    ] {
        let kind = lacking.open(path).err().map(|error| error.kind());
        assert_eq!(kind, Some(ErrorKind::InvalidInput), "opening {volume:?} with {lacking:?}");
    }
}

fn check_cut_files(volume: &Volume, voxels: &[u8]) {
    let path = volume.origin().and_then(|it| it.location.as_path()).expect("the array is local");
    let (parent, folder) =
        (path.parent().unwrap_or(path), TempDir::new().expect("a folder can be made"));
    let copy_of = |file: &Path| {
        folder.path().join(file.strip_prefix(parent).expect("a file lies beside its header"))
    };
    // A header may have its voxels in other files.
    let others = volume.source().files().filter(|_| path.is_file()).into_iter().flatten();
    let others = others.filter_map(|file| Some(file.as_path()?.to_owned()));
    let own = WalkDir::new(path).follow_links(true).into_iter();
    let own = own.map(|entry| entry.expect("the array's files can be listed").into_path());
    let (copy, mut files) = (copy_of(path), Vec::new());
    for file in own.chain(others).filter(|file| file.is_file()).unique() {
        let target = copy_of(&file);
        target.parent().map(fs::create_dir_all).transpose().expect("the copy can be written");
        files.push((target, fs::read(file).expect("the array's files can be read")));
    }
    let write = |file, bytes: &[u8]| fs::write(file, bytes).expect("the copy can be written");
    files.iter().for_each(|(file, whole)| write(file, whole));

    for (file, whole) in &files {
        let lengths = [whole.len().saturating_sub(1), whole.len() / 2, 9, 1, 0];
        for len in lengths.into_iter().filter(|&len| len < whole.len()) {
            write(file, &whole[..len]);
            let cut = format!("{} cut to {len} bytes", file.display());
            match read_whole(Volume::open(&copy)) {
                Ok(found) => assert!(found == voxels, "{cut} gives other voxels, and no error"),
                Err(error) => assert_eq!(error.kind(), ErrorKind::Corrupt, "{cut}: {error}"),
            }
        }
        write(file, whole);
    }
}
