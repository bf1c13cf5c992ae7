//! Files that change after they were opened.

use std::{cmp::Reverse, fs};

use tempfile::TempDir;
use voxfeed_io::{
    Axes, Block, DataType, DiskCache, ErrorKind, OpenOptions, RemoteOptions, Revision, Volume,
    Writer,
};

use crate::{
    fixtures::{Format, served},
    server::Fault,
    support::*,
};

#[test]
fn a_large_npy_that_is_cut_while_in_use_is_an_error() {
    let folder = TempDir::new().unwrap();
    let (path, shape) = (folder.path().join("a.npy"), [1, 64, 128, 128]);
    for kept in [0, 1000, 1 << 19, (1 << 20) + 127] {
        let mut writer = Writer::create(&path, Axes::Zyx, shape, DataType::U8).unwrap();
        writer
            .write(Block::new([0; 4], shape), &vec![7; 1 << 20])
            .and_then(|()| writer.finish())
            .unwrap();
        let volumes = [Volume::open(&path), OpenOptions::default().channels([0]).open(&path)];
        let volumes = volumes.map(Result::unwrap);
        // One is mapped before the cut, and the other after it.
        read(&volumes[kept as usize % 2], Block::new([0; 4], [1; 4])).unwrap();
        fs::File::options().write(true).open(&path).unwrap().set_len(kept).unwrap();
        for volume in volumes {
            assert_fails_with(read(&volume, Block::new([0; 4], shape)), "cut short");
        }
    }
}

#[test]
fn a_small_file_that_is_replaced_or_deleted_while_in_use_is_an_error() {
    for (fixture, _server, url) in [Format::Npy, Format::Png].map(served) {
        let volumes = [Volume::open(&fixture.path), Volume::open(url)].map(Result::unwrap);
        let kinds =
            || volumes.each_ref().map(|it| read(it, fixture.model.bounds()).unwrap_err().kind());
        edit(&fixture.path, |bytes| bytes.push(0));
        assert_eq!(kinds(), [ErrorKind::Corrupt; 2]);
        fs::remove_file(&fixture.path).unwrap();
        assert_eq!(kinds(), [ErrorKind::NotFound; 2]);
    }
}

#[test]
fn a_reopened_volume_sees_a_change_behind_the_disk_cache() {
    let ((fixture, _server, url), cache) = (served(Format::ZarrV2Raw), TempDir::new().unwrap());
    let options = RemoteOptions::default().disk_cache(DiskCache::new(&cache, 1 << 30).unwrap());
    let (volume, first) = (open(&url, options).unwrap(), Block::new([0; 4], [1; 4]));
    let before = read(&volume, first).unwrap();
    edit(&fixture.first_file, |bytes| bytes[..2].iter_mut().for_each(|byte| *byte ^= 1));
    assert_eq!(read(&volume.reopened().unwrap(), first).unwrap(), [before[0] ^ 1, before[1] ^ 1]);
}

#[test]
fn a_revision_holds_until_a_voxel_changes_and_downloads_nothing_to_say_so() {
    for format in [Format::ZarrV2Raw, Format::RawShards, Format::PlainTiff, Format::Npy] {
        let (fixture, server, url) = served(format);
        let volumes = || [Volume::open(&fixture.path), Volume::open(&url)].map(Result::unwrap);
        let revisions =
            volumes().map(|it| Revision::begin(&it).unwrap().finish(&reader()).unwrap());
        let [local, remote] = volumes();
        server.take_log();
        assert!(revisions[1].holds_for(&remote).unwrap());
        assert!(server.take_log().iter().all(|request| request.method == "HEAD"));
        assert!(
            revisions[0].holds_for(&remote).unwrap() && revisions[1].holds_for(&local).unwrap()
        );

        let file = files_under(&fixture.path)
            .into_iter()
            .max_by_key(|it| (it.metadata().unwrap().len(), Reverse(it.clone())))
            .unwrap();
        let time = file.metadata().unwrap().modified().unwrap();
        edit(&file, |bytes| bytes[if fixture.path.is_file() { 9000 } else { 0 }] ^= 1);
        fs::File::open(&file).unwrap().set_modified(time).unwrap();
        for (revision, volume) in revisions.iter().zip([local, remote]) {
            assert!(!revision.holds_for(&volume).unwrap(), "{volume:?}");
        }
    }
}

#[test]
fn only_stamps_that_differ_mean_a_change_during_the_read() {
    let (fixture, server, url) = served(Format::ZarrV2Raw);
    let volume = Volume::open(url).unwrap();

    let begun = Revision::begin(&volume).unwrap();
    server.misbehave(|request| (request.method == "HEAD").then_some(Fault::Status(403)));
    begun.finish(&reader()).unwrap();

    server.misbehave(|_| None);
    let begun = Revision::begin(&volume).unwrap();
    edit(&fixture.first_file, |bytes| bytes[0] ^= 1);
    assert_fails_with(begun.finish(&reader()), "it changed while it was read");
}
