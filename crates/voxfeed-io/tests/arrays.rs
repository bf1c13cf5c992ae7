//! Writing arrays, reading them back, and reading damaged ones.

use std::{
    fs,
    path::{Path, PathBuf},
};

use tempfile::TempDir;
use voxfeed_io::{Axes, Block, DataType, OpenOptions, Reader, Result, Volume, Writer};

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

fn read_whole(path: &Path) -> Result<Vec<u8>> {
    let volume = Volume::open(path)?;
    Reader::builder().build()?.read(&volume, volume.info().bounds())
}

#[track_caller]
fn assert_fails_with<T>(outcome: Result<T>, cause: &str) {
    let error = outcome.err().expect("an error").to_string();
    assert!(error.contains(cause), "expected {cause:?} in: {error}");
}

fn entries(folder: &TempDir) -> usize {
    folder.path().read_dir().unwrap().count()
}

#[test]
fn pieces_read_back_whole_and_a_second_write_replaces_the_first() {
    let folder = TempDir::new().unwrap();
    for name in ["a.npy", "b.NPY", "c.zarr", "a.npy", "c.zarr"] {
        assert!(read_whole(&write_ramp(&folder, name)).unwrap() == ramp(), "{name}");
    }
    assert_eq!(entries(&folder), 3);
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
fn only_an_absent_chunk_reads_as_the_fill_value() {
    let folder = TempDir::new().unwrap();
    let path = write_ramp(&folder, "a.zarr");
    let chunk = path.join("c/1/0/1/1");
    let whole = fs::read(&chunk).unwrap();
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 0x55;
    for damaged in [&whole[..whole.len() - 1], &flipped, b"junk", b""] {
        fs::write(&chunk, damaged).unwrap();
        assert_fails_with(read_whole(&path), "a.zarr: cannot read chunk c/1/0/1/1");
    }

    fs::remove_file(&chunk).unwrap();
    let zeros = read_whole(&path).unwrap().chunks(2).filter(|voxel| voxel == &[0, 0]).count();
    assert_eq!(zeros, 3 * 6 * 2);

    fs::create_dir(&chunk).unwrap();
    assert_fails_with(read_whole(&path), "c/1/0/1/1");
}

#[test]
#[cfg(unix)]
fn lost_data_is_not_taken_for_an_absent_chunk() {
    let folder = TempDir::new().unwrap();
    let path = write_ramp(&folder, "a.zarr");
    let volume = Volume::open(&path).unwrap();
    fs::remove_file(path.join("c/0/0/0/0")).unwrap();
    std::os::unix::fs::symlink("nowhere", path.join("c/0/0/0/0")).unwrap();
    assert_fails_with(read_whole(&path), "c/0/0/0/0");

    fs::remove_dir_all(&path).unwrap();
    assert_fails_with(
        Reader::builder().build().unwrap().read(&volume, volume.info().bounds()),
        "cannot read chunk",
    );
}

#[test]
fn what_is_not_an_array_is_refused_by_name() {
    let folder = TempDir::new().unwrap();
    let open = |name: &str, contents: &[u8]| {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
        Volume::open(folder.path().join(name.split('/').next().unwrap()))
    };
    let zarray = |shape: &str, chunks: &str, dtype: &str| {
        let rest = r#""zarr_format": 2, "fill_value": null, "order": "C", "compressor": null, "filters": null"#;
        open(
            "v2/.zarray",
            format!(r#"{{"shape": {shape}, "chunks": {chunks}, "dtype": "{dtype}", {rest}}}"#)
                .as_bytes(),
        )
    };
    let npy = fs::read(write_ramp(&folder, "whole.npy")).unwrap();

    assert_fails_with(Volume::open(folder.path().join("missing.zarr")), "missing.zarr: ");
    assert_fails_with(open("a.txt", b""), "unknown format");
    assert_fails_with(open("junk.npy", b"junk"), "not a valid .npy");
    assert_fails_with(open("cut.npy", &npy[..npy.len() - 1]), "55439 bytes of voxels");
    assert_fails_with(open("plain/notes.txt", b""), "not a Zarr array");
    assert_fails_with(open("group/.zgroup", b"{}"), "Zarr group");
    assert_fails_with(open("broken/zarr.json", b"{"), "Zarr metadata");
    assert_fails_with(zarray("[9]", "[9]", "|u1"), "1 dimensions");
    assert_fails_with(zarray("[9, 9]", "[9, 9]", "<c8"), "<c8");
    assert_fails_with(zarray("[9, 9]", "[1000000, 1000000]", "|u1"), "limit of 2 GiB");
    assert_fails_with(zarray("[9, 18446744073709551615]", "[9, 9]", "|u1"), "axis longer than");
    assert_fails_with(
        OpenOptions::default().channels_at(4).open(folder.path().join("whole.npy")),
        "axis 4",
    );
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
