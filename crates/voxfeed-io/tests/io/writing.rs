//! Writing arrays, and reading them back.

use std::{fs, os::unix::fs::DirBuilderExt, path::PathBuf};

use tempfile::TempDir;
use voxfeed_io::{Axes, Block, DataType, OpenOptions, Reader, Volume, Writer};

use crate::support::{assert_fails_with, read_whole};

const SHAPE: [usize; 4] = [2, 3, 70, 66];

fn ramp() -> Vec<u8> {
    (1..=SHAPE.iter().product::<usize>() as u16).flat_map(u16::to_le_bytes).collect()
}

fn write_ramp(folder: &TempDir, name: &str) -> PathBuf {
    let path = folder.path().join(name);
    let mut writer = Writer::create(&path, Axes::Czyx, SHAPE, DataType::U16).unwrap();
    let source = Volume::from_vec(&SHAPE, bytemuck::pod_collect_to_vec::<_, u16>(&ramp())).unwrap();
    let reader = Reader::builder().build().unwrap();
    for piece in source.info().bounds().split([1, 2, 33, 50]) {
        writer.write(piece, &reader.read(&source, piece).unwrap()).unwrap();
    }
    writer.finish().unwrap();
    path
}

fn entries(folder: &TempDir) -> usize {
    folder.path().read_dir().unwrap().count()
}

#[test]
fn pieces_read_back_whole_and_a_second_write_replaces_the_first() {
    let folder = TempDir::new().unwrap();
    for name in ["a.npy", "b.NPY", "c.zarr", "a.npy", "c.zarr"] {
        assert!(read_whole(write_ramp(&folder, name)).unwrap() == ramp(), "{name}");
    }
    assert_eq!(entries(&folder), 3);
}

#[test]
fn an_uncompressed_zarr_holds_its_bytes_in_large_chunks() {
    let folder = TempDir::new().unwrap();
    let (path, shape) = (folder.path().join("a.zarr"), [1, 2, 70, 1100]);
    let voxels = Vec::from_iter((0..2 * 70 * 1100).map(|at| (at % 251) as u8));
    let mut writer = Writer::uncompressed_zarr(&path, Axes::Zyx, shape, DataType::U8).unwrap();
    writer.write(Block::new([0; 4], shape), &voxels).unwrap();
    writer.finish().unwrap();
    assert!(read_whole(&path).unwrap() == voxels);
    assert_eq!(Volume::open(&path).unwrap().info().chunk_shape, [1, 2, 70, 512]);
    assert_eq!(fs::read(path.join("c/0/0/1")).unwrap()[..512], voxels[512..1024]);
}

#[test]
fn an_unfinished_write_leaves_what_was_there() {
    let folder = TempDir::new().unwrap();
    for name in ["a.npy", "b.zarr"] {
        let path = write_ramp(&folder, name);
        let mut writer = Writer::create(&path, Axes::Yx, [1; 4], DataType::U8).unwrap();
        assert_fails_with(writer.write(Block::new([0, 0, 0, 1], [1; 4]), &[7]), "cannot write");
        writer.write(Block::new([0; 4], [1; 4]), &[7]).unwrap();
        drop(writer);
        assert!(read_whole(&path).unwrap() == ramp());
    }
    assert_eq!(entries(&folder), 2);
}

#[test]
fn a_writer_refuses_other_folders_other_formats_and_absurd_sizes() {
    let folder = TempDir::new().unwrap();
    fs::create_dir(folder.path().join("notes.zarr")).unwrap();
    let create =
        |name, shape| Writer::create(folder.path().join(name), Axes::Zyx, shape, DataType::U8);
    assert_fails_with(create("notes.zarr", [1; 4]), "not replaced");
    assert_fails_with(create("a.jpg", [1; 4]), "unknown output format");
    assert_fails_with(create("a.npy", [1, 100_000, 100_000, 100_000]), "limit");
    assert_fails_with(create("a.npy", [2; 4]), "zyx lacks");
    assert_eq!(entries(&folder), 1);
}

#[test]
fn a_chosen_channel_axis_comes_first() {
    let folder = TempDir::new().unwrap();
    let volume = OpenOptions::default().channels_at(3).open(write_ramp(&folder, "a.npy")).unwrap();
    assert_eq!(volume.info().shape, [66, 2, 3, 70]);
    let row = Reader::builder()
        .build()
        .unwrap()
        .read(&volume, Block::new([5, 0, 0, 0], [1, 1, 1, 2]))
        .unwrap();
    assert_eq!(row, [6, 0, 72, 0]);
}

#[test]
fn a_rerun_puts_back_an_array_that_a_dead_run_had_moved_aside() {
    let folder = TempDir::new().unwrap();
    let path = write_ramp(&folder, "a.zarr");
    let start = || Writer::create(&path, Axes::Yx, [1; 4], DataType::U8).unwrap();
    let writer = start();
    let hidden = folder
        .path()
        .read_dir()
        .unwrap()
        .map(|it| it.unwrap().path())
        .find(|it| *it != path)
        .unwrap();
    let lock = fs::read(hidden.join("lock")).unwrap();
    drop(writer);

    fs::DirBuilder::new().mode(0o700).create(&hidden).unwrap();
    fs::write(hidden.join("lock"), lock).unwrap();
    fs::rename(&path, hidden.join("old")).unwrap();
    drop(start());
    assert!(read_whole(&path).unwrap() == ramp());
    assert_eq!(entries(&folder), 1);
}
