//! What a remote read costs.

use std::{fs, thread};

use itertools::Itertools;
use voxfeed_io::{Block, OpenOptions, Reader, RemoteOptions, Volume};

use crate::{
    fixtures::{CHUNK, Format, served},
    server::{Fault, Request, Server},
    support::*,
};

fn chunk_requests(server: &Server) -> Vec<Request> {
    server.take_log().into_iter().filter(|request| !request.is_metadata()).collect()
}

fn bytes(requests: &[Request]) -> usize {
    requests.iter().map(|request| request.bytes).sum()
}

#[test]
fn every_request_is_a_get_and_none_is_made_twice() {
    for (fixture, server, url) in Format::remote().map(served) {
        fixture.model.assert_is(&Volume::open(url).unwrap());
        let log = server.take_log();
        assert!(log.iter().all(|request| request.method == "GET"), "{log:?}");
        assert!(log.iter().map(|request| (&request.path, &request.range)).all_unique(), "{log:?}");
    }
}

#[test]
fn all_who_wait_on_a_chunk_share_one_fetch() {
    for (format, requests) in [(Format::ZarrV3, 1), (Format::Shards, 2)] {
        let (fixture, server, url) = served(format);
        let (volume, reader) = (Volume::open(url).unwrap(), reader());
        server.misbehave(|_| Some(Fault::Slow));
        thread::scope(|scope| {
            for row in (0..8).map(|y| Block::new([0, 0, y, 0], [1, 1, 1, 5])) {
                let (volume, reader, model) = (&volume, &reader, &fixture.model);
                scope
                    .spawn(move || assert_eq!(reader.read(volume, row).unwrap(), model.bytes(row)));
            }
        });
        assert_eq!(chunk_requests(&server).len(), requests);
        assert_eq!((reader.cache_counts().hits, reader.cache_counts().misses), (7, 1));
    }
}

#[test]
fn channels_of_one_chunk_share_its_fetch() {
    let (_fixture, server, url) = served(Format::ZarrV3);
    let volume = OpenOptions::default().channels([0, 1].repeat(16)).open(url).unwrap();
    server.misbehave(|_| Some(Fault::Slow));
    read(&volume, Block::new([0; 4], [32, 1, 1, 1])).unwrap();
    assert!(chunk_requests(&server).len() < 8);
}

#[test]
fn concurrency_is_used_and_bounded() {
    for (fixture, server, url) in [Format::ZarrV3, Format::Shards].map(served) {
        server.misbehave(|_| Some(Fault::Slow));
        fixture.model.assert_is(&open(&url, RemoteOptions::default().concurrency(3)).unwrap());
        assert!((2..=3).contains(&server.most_under_way()), "{}", server.most_under_way());
        assert_fails_with(open(&url, RemoteOptions::default().concurrency(0)), "concurrency");
    }
}

#[test]
fn one_chunk_of_a_shard_costs_the_index_once_and_then_its_own_bytes() {
    let (_fixture, server, url) = served(Format::RawShards);
    let volume = Volume::open(url).unwrap();
    let reader = Reader::builder().workers(1).cache_bytes(0).build().unwrap();
    for z in [0, 4] {
        reader.read(&volume, Block::new([0, z, 0, 0], CHUNK)).unwrap();
    }
    let ranges = chunk_requests(&server).into_iter().filter_map(|request| request.range);
    assert_eq!(ranges.collect_vec(), ["-132", "0-1535", "6144-7679"]);
}

#[test]
fn neighbours_in_a_shard_or_a_tiff_share_requests() {
    // Unmerged, they take 12 indices and 58 chunks, and 29 tiles.
    for (format, most) in [(Format::RawShards, 36), (Format::TiledTiff, 10)] {
        let (fixture, server, url) = served(format);
        let volume = open(&url, RemoteOptions::default().concurrency(1)).unwrap();
        server.take_log();
        server.misbehave(|_| Some(Fault::Slow));
        fixture.model.assert_is(&volume);
        let log = server.take_log();
        assert!(log.len() <= most, "{} requests for {format:?}", log.len());
    }
}

#[test]
fn only_the_needed_tiles_of_a_tiff_are_fetched() {
    let (fixture, server, url) = served(Format::TiledTiff);
    let volume = Volume::open(url).unwrap();
    assert_eq!(server.take_log().len(), 1);

    let two_tiles = Block::new([0, 0, 190, 70], [2, 1, 4, 4]);
    assert_eq!(read(&volume, two_tiles).unwrap(), fixture.model.bytes(two_tiles));
    let (log, tile_bytes) = (server.take_log(), 64 * 64 * 2 * 2);
    // Noise does not shrink, but it hardly grows.
    assert_eq!((log.len(), bytes(&log) / tile_bytes), (2, 2));
}

#[test]
fn a_tiff_in_one_uncompressed_strip_is_not_fetched_whole() {
    let (fixture, server, url) = served(Format::PlainTiff);
    let row = Block::new([0, 0, 300, 0], [1, 1, 1, 600]);
    assert_eq!(read(&Volume::open(url).unwrap(), row).unwrap(), fixture.model.bytes(row));
    assert!(bytes(&server.take_log()) < fs::read(&fixture.path).unwrap().len() / 2);
}

#[test]
fn a_query_reaches_the_server_and_no_message() {
    let (fixture, server, _) = served(Format::ZarrV3);
    fs::rename(&fixture.path, fixture.folder.path().join("a b+ü.zarr")).unwrap();
    let volume = Volume::open(server.url("a%20b+ü.zarr/?token=secret")).unwrap();
    fixture.model.assert_is(&volume);
    assert!(server.take_log().iter().all(|request| request.query == "token=secret"));

    server.misbehave(|_| Some(Fault::Status(400)));
    let unread = read(&volume, fixture.model.bounds()).unwrap_err();
    let unopened = Volume::open(server.url("a.zarr?token=secret")).unwrap_err();
    assert!(!format!("{volume:?} {unread} {unopened}").contains("secret"));
}

#[test]
fn files_that_are_stored_with_a_content_encoding_are_unpacked() {
    for (fixture, server, url) in Format::remote().map(served) {
        server.misbehave(|_| Some(Fault::Gzipped));
        fixture.model.assert_is(&Volume::open(&url).unwrap());
        let whole = server.take_log().into_iter().filter(|request| request.range.is_none());
        assert!(whole.map(|request| request.path).all_unique(), "{url}");
        server.misbehave(|_| Some(Fault::StatusWith(200, "Content-Encoding: br")));
        assert_fails_with(Volume::open(&url), "Content-Encoding br is not supported");
    }
}

#[test]
fn a_path_is_sent_as_it_was_typed() {
    let (fixture, server, _) = served(Format::ZarrV3);
    fs::create_dir(fixture.folder.path().join("a")).unwrap();
    fs::rename(&fixture.path, fixture.folder.path().join("a/b+c+%.zarr")).unwrap();
    let typed = "a%2Fb%2Bc+%25.zarr";
    fixture.model.assert_is(&Volume::open(server.url(typed)).unwrap());
    assert!(server.take_log().iter().all(|request| request.target.starts_with(typed)));
}

#[test]
fn a_server_without_suffixes_is_asked_for_lengths() {
    let is_suffix =
        |request: &Request| request.range.as_ref().is_some_and(|it| it.starts_with('-'));
    let (fixture, server, url) = served(Format::Shards);
    server.misbehave(|_| Some(Fault::Azure));
    fixture.model.assert_is(&Volume::open(&url).unwrap());
    assert!(!server.take_log().iter().any(is_suffix));
    server.misbehave(move |request| is_suffix(request).then_some(Fault::Status(400)));
    fixture.model.assert_is(&Volume::open(&url).unwrap());
}
