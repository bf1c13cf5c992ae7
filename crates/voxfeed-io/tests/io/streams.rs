//! Files that are one compressed stream: how often they are inflated, and where the result is kept.

use std::{fs, path::Path, thread, time::Duration};

use tempfile::TempDir;
use voxfeed_io::{Block, ErrorKind, FourthAxis, OpenOptions, Reader, Volume};

use crate::{
    fixtures::{Fixture, Format, dense, served},
    support::*,
};

/// The fixture's voxels take 59,940 bytes.
const FITS_ONE: usize = 100_000;

fn with_cache(bytes: usize) -> Reader {
    Reader::builder().workers(2).cache_bytes(bytes).build().unwrap()
}

fn crops(fixture: &Fixture) -> impl Iterator<Item = (Block, Vec<u8>)> {
    let crops = (0..6).map(|z| Block::new([0, z, 3, 5], [2, 3, 20, 20]));
    crops.map(|crop| (crop, fixture.model.bytes(crop)))
}

/// The scratch files in `folder` that this process has mapped.
fn scratch_files(folder: &str) -> usize {
    fs::read_to_string("/proc/self/maps").unwrap().lines().filter(|it| it.contains(folder)).count()
}

/// Runs the calling test again with a temporary folder of its own, and gives that folder there.
fn own_scratch_folder(subfolder: &str) -> Option<String> {
    if child_argument().is_none() {
        let folder = TempDir::new().unwrap();
        let scratch = folder.path().join(subfolder);
        Process::start(this_test_as_child(scratch.to_str().unwrap()).env("TMPDIR", &scratch))
            .assert_passes();
    }
    child_argument()
}

#[test]
fn a_scan_is_downloaded_and_inflated_once_whatever_the_budget() {
    for budget in [0, 1000, FITS_ONE] {
        let (fixture, server, url) = served(Format::NiftiGz);
        let (volume, reader) = (Volume::open(url).unwrap(), with_cache(budget));
        server.take_log();
        for (crop, expected) in crops(&fixture) {
            assert!(reader.read(&volume, crop).unwrap() == expected);
        }
        assert_eq!(
            (server.take_log().len(), reader.cache_counts().misses),
            (1, 1),
            "with {budget} bytes"
        );
    }
}

#[test]
fn only_scans_that_the_cache_cannot_keep_go_to_the_disk_until_they_are_dropped() {
    let Some(folder) = own_scratch_folder("") else { return };
    let fixture = Fixture::new(Format::NiftiGz);
    // An image and its labels, of which the cache holds both, one or none.
    for (budget, most_inflations, on_disk) in
        [(2 * FITS_ONE, 2, 0..=0), (FITS_ONE, 4, 1..=2), (1000, 2, 2..=2)]
    {
        let (volumes, reader) =
            ([(); 2].map(|()| Volume::open(&fixture.path).unwrap()), with_cache(budget));
        for (crop, expected) in crops(&fixture) {
            volumes.iter().for_each(|it| assert!(reader.read(it, crop).unwrap() == expected));
        }
        let inflations = reader.fetched_bytes() / fixture.path.metadata().unwrap().len();
        assert!(inflations <= most_inflations, "{inflations} with {budget} bytes");
        assert!(on_disk.contains(&scratch_files(&folder)), "with {budget} bytes");
        drop(volumes);
        assert_eq!(scratch_files(&folder), 0);
    }
}

#[test]
fn scans_that_will_be_revisited_are_inflated_ahead_and_once() {
    let Some(folder) = own_scratch_folder("") else { return };
    let fixture = Fixture::new(Format::NiftiGz);
    let volumes = [(); 4].map(|()| Volume::open(&fixture.path).unwrap());
    let reader = Reader::builder().workers(2).cache_bytes(FITS_ONE).revisits(true).build().unwrap();
    reader.inflate_all(&volumes);
    let inflated = (0..1000).any(|_| {
        thread::sleep(Duration::from_millis(10));
        scratch_files(&folder) == 3
    });
    assert!(inflated);
    for (crop, expected) in crops(&fixture) {
        volumes.iter().for_each(|it| assert!(reader.read(it, crop).unwrap() == expected));
    }
    assert_eq!(reader.fetched_bytes(), 4 * fixture.path.metadata().unwrap().len());
}

#[test]
fn time_points_and_channels_share_one_inflation() {
    let fixture = Fixture::new(Format::NiftiGz);
    let (reader, [_, z, y, x]) = (with_cache(1 << 20), fixture.model.shape);
    let part = |at: i64| Block::new([at, 0, 0, 0], [1, z, y, x]);
    let first = OpenOptions::default().fourth_axis(FourthAxis::Time).open(&fixture.path).unwrap();
    let picked = OpenOptions::default().channels([1, 0]).open(&fixture.path).unwrap();
    assert!(reader.read(&first, part(0)).unwrap() == fixture.model.bytes(part(0)));
    assert!(reader.read(&picked, part(0)).unwrap() == fixture.model.bytes(part(1)));

    fs::remove_file(&fixture.path).unwrap();
    assert!(reader.read(&first.time(1).unwrap(), part(0)).unwrap() == fixture.model.bytes(part(1)));
    assert!(reader.read(&picked, part(1)).unwrap() == fixture.model.bytes(part(0)));
}

#[test]
fn without_a_scratch_folder_a_scan_stays_in_memory_unless_it_is_huge() {
    let Some(folder) = own_scratch_folder("absent") else { return };
    let path = Path::new(&folder).with_file_name("scan.nii.gz");
    let model = Format::NiftiGz.model();
    write(&path, dense::gzip(&dense::nifti(&model)));
    let (volume, reader) = (Volume::open(&path).unwrap(), with_cache(1000));
    for _ in 0..3 {
        assert!(reader.read(&volume, model.bounds()).unwrap() == model.bytes(model.bounds()));
    }
    assert_eq!(reader.cache_counts().misses, 1);

    let header = dense::gzip(&dense::nifti_header([1, 1100, 1000, 1000], false));
    write(&path, [header, vec![0; 3 << 20]].concat());
    assert_fails_with(read(&Volume::open(&path).unwrap(), model.bounds()), "TMPDIR");
}

#[test]
fn a_stream_that_is_far_shorter_or_longer_than_its_header_says_is_corrupt() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("scan.nii.gz");
    for (side, voxel_bytes, cause) in [(20, 100, "cut short"), (2, 17 << 20, "far past")] {
        let header = dense::nifti_header([1, side, side, side], false);
        write(&path, dense::gzip(&[header, vec![7; voxel_bytes]].concat()));
        for budget in [0, 1 << 20] {
            let volume = Volume::open(&path).unwrap();
            let reader = with_cache(budget);
            for _ in 0..2 {
                let outcome = reader.read(&volume, volume.info().bounds());
                assert_eq!(outcome.as_ref().unwrap_err().kind(), ErrorKind::Corrupt);
                assert_fails_with(outcome, cause);
            }
            assert_eq!(
                reader.fetched_bytes(),
                path.metadata().unwrap().len(),
                "it is inflated once"
            );
        }
    }
}
