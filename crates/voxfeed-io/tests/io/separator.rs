//! Remote Zarr v2 arrays that name no `dimension_separator`.
//!
//! Until a chunk is found, an absent chunk is asked for under both spellings. The number of requests then depends
//! on timing, so tests that count requests exactly use arrays that name their separator.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
        mpsc,
    },
    thread,
    time::Duration,
};

use serde_json::{Map, Value};
use tempfile::TempDir;
use voxfeed_io::{Block, DiskCache, RemoteOptions, Revision, Volume};

use crate::{
    fixtures::{Fixture, Format, served},
    server::{Fault, Request, Server},
    support::*,
};

/// An array whose keys have `separator`, and whose metadata does not say so.
fn served_with(separator: &str) -> (Fixture, Server, String) {
    let (fixture, server, url) = served(Format::ZarrV2);
    for file in files_under(&fixture.path) {
        let name = file.file_name().unwrap().to_str().unwrap();
        if name == ".zarray" {
            edit(&file, |bytes| {
                let mut metadata: Map<String, Value> = serde_json::from_slice(bytes).unwrap();
                metadata.remove("dimension_separator").unwrap();
                *bytes = serde_json::to_vec(&metadata).unwrap();
            });
        } else {
            let chunk = fs::read(&file).unwrap();
            fs::remove_file(&file).unwrap();
            write(&fixture.path.join(name.replace('.', separator)), chunk);
        }
    }
    (fixture, server, url)
}

fn is_nested(request: &Request) -> bool {
    request.path.matches('/').count() > 1
}

#[test]
fn a_second_epoch_downloads_no_chunk_under_either_spelling() {
    for (fixture, server, url) in [".", "/"].map(served_with) {
        let folder = TempDir::new().unwrap();
        let chunks_downloaded = || {
            let cache = DiskCache::new(&folder, 64 << 20).unwrap();
            let volume = open(&url, RemoteOptions::default().disk_cache(cache)).unwrap();
            server.take_log();
            fixture.model.assert_is(&volume);
            let is_download = |request: &Request| {
                request.method == "GET" && fixture.folder.path().join(&request.path).is_file()
            };
            server.take_log().into_iter().filter(is_download).count()
        };
        let chunks = files_under(&fixture.path).len() - 1;
        assert_eq!([chunks_downloaded(), chunks_downloaded()], [chunks, 0]);
    }
}

#[test]
fn a_fetch_that_is_under_way_learns_the_separator_from_another() {
    let (fixture, server, url) = served_with(".");
    let volume = Volume::open(url).unwrap();
    let [stored, absent] = [0, 8].map(|z| Block::new([0, z, 0, 0], [1; 4]));
    let (is_found, (asked, was_asked)) = (Arc::new(AtomicBool::new(false)), mpsc::channel());
    let may_answer = Arc::clone(&is_found);
    // The absent chunk's request is tried again until the stored chunk has been read.
    server.misbehave(move |request| {
        let is_held = !request.path.ends_with("/0.0.0.0") && !may_answer.load(SeqCst);
        is_held.then(|| asked.send(()).unwrap()).map(|()| Fault::Status(503))
    });
    let check = |block| assert_eq!(read(&volume, block).unwrap(), fixture.model.bytes(block));
    thread::scope(|scope| {
        scope.spawn(|| check(absent));
        was_asked.recv_timeout(Duration::from_secs(60)).unwrap();
        check(stored);
        is_found.store(true, SeqCst);
    });
    assert!(!server.take_log().iter().any(is_nested));
}

#[test]
fn a_403_for_the_other_spelling_is_not_taken_for_a_change() {
    let (fixture, server, url) = served_with(".");
    let volume = Volume::open(&url).unwrap();
    // So S3 answers for a missing key, to those who may not list the bucket.
    server.misbehave(|request| is_nested(request).then_some(Fault::Status(403)));
    let begun = Revision::begin(&volume).unwrap();
    read(&volume, Block::new([0; 4], [1; 4])).unwrap();
    let revision = begun.finish(&reader()).unwrap();

    server.misbehave(|_| None);
    assert!(revision.holds_for(&Volume::open(&url).unwrap()).unwrap());
    fs::remove_file(&fixture.first_file).unwrap();
    assert!(!revision.holds_for(&Volume::open(&url).unwrap()).unwrap());
}
