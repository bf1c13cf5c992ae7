//! Whatever a server does, a read is exact or an error.

use std::{collections::HashSet, net::TcpListener, time::Duration};

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use voxfeed_io::{Block, RemoteOptions, Volume};

use crate::{
    conformance::random_block,
    fixtures::{Fixture, Format},
    server::{Fault, Server},
    support::*,
};

const PASSING: [Fault; 12] = [
    Fault::Status(408),
    Fault::Status(429),
    Fault::Status(500),
    Fault::Status(502),
    Fault::Status(503),
    Fault::StatusWith(503, "Retry-After: Thu, 01 Jan 2026 00:00:00 GMT"),
    Fault::Hangup,
    Fault::Silence,
    Fault::Stall,
    Fault::Cut,
    Fault::CutWithoutETag,
    Fault::CutChunked,
];
const LASTING: [Fault; 7] = [
    Fault::Status(204),
    Fault::Status(400),
    Fault::Status(401),
    Fault::Status(403),
    Fault::Status(405),
    Fault::Status(410),
    Fault::CutWithoutLength,
];
const FIRST_VOXEL: Block = Block::new([0; 4], [1; 4]);

fn impatient() -> RemoteOptions {
    RemoteOptions::default().timeout(Duration::from_millis(100))
}

/// An opened volume, whose server has a clean log.
fn served(format: Format, options: RemoteOptions) -> (Fixture, Server, Volume) {
    let (fixture, server, url) = crate::fixtures::served(format);
    let volume = open(&url, options).unwrap();
    server.take_log();
    (fixture, server, volume)
}

#[test]
fn every_kind_of_request_is_tried_again_after_a_passing_fault() {
    for fixture in [Format::ZarrV2Raw, Format::RawShards].map(Fixture::new) {
        let server = Server::new(fixture.folder.path());
        for fault in PASSING {
            let mut seen = HashSet::new();
            server.misbehave(move |it| {
                seen.insert((it.path.clone(), it.range.clone())).then_some(fault)
            });
            let volume = open(&server.url(&fixture.name), impatient()).unwrap();
            assert_eq!(
                read(&volume, FIRST_VOXEL).unwrap(),
                fixture.model.bytes(FIRST_VOXEL),
                "{fault:?}"
            );
        }
    }
}

#[test]
fn a_fault_that_outlasts_the_deadline_is_an_error_and_is_not_remembered() {
    let options = RemoteOptions::default().deadline(Duration::from_millis(100));
    let (fixture, server, volume) = served(Format::Shards, options);
    let reader = reader();
    for fault in [Fault::Status(503), Fault::Hangup, Fault::Cut, Fault::CutWithoutETag] {
        server.misbehave(move |_| Some(fault));
        assert_fails_with(reader.read(&volume, FIRST_VOXEL), "gave up after");
    }
    server.misbehave(|_| None);
    assert_eq!(reader.read(&volume, FIRST_VOXEL).unwrap(), fixture.model.bytes(FIRST_VOXEL));
}

#[test]
fn retry_after_is_obeyed() {
    let (fixture, server, volume) = served(Format::ZarrV3, RemoteOptions::default());
    let mut once = Some(Fault::StatusWith(429, "Retry-After: 1"));
    server.misbehave(move |_| once.take());
    assert_eq!(read(&volume, FIRST_VOXEL).unwrap(), fixture.model.bytes(FIRST_VOXEL));
    assert_eq!(server.take_log().len(), 2);

    // The server asks for a pause that ends after the deadline.
    server.misbehave(|_| Some(Fault::StatusWith(429, "Retry-After: 3600")));
    assert_fails_with(read(&volume, FIRST_VOXEL), "429 Too Many Requests (gave up");
    assert_eq!(server.take_log().len(), 1);
}

#[test]
fn a_lasting_fault_is_an_error_at_once_that_names_the_url_and_the_chunk() {
    let (fixture, server, volume) = served(Format::ZarrV3, RemoteOptions::default());
    let chunk = format!("{}: cannot read chunk c/0/0/0/0: the server", server.url(&fixture.name));
    for fault in LASTING {
        server.misbehave(move |_| Some(fault));
        let cause = match fault {
            Fault::Status(status) => format!("{chunk} answered {status}"),
            _ => format!("{chunk} sent no length"),
        };
        assert_fails_with(read(&volume, FIRST_VOXEL), &cause);
        assert_eq!(server.take_log().len(), 1);
    }
}

#[test]
fn half_of_a_range_is_an_error() {
    let (_fixture, server, volume) = served(Format::PlainTiff, RemoteOptions::default());
    server.misbehave(|_| Some(Fault::HalfRange));
    assert_fails_with(read(&volume, FIRST_VOXEL), "bytes for a range of");
}

#[test]
fn forbidden_is_absent_only_for_those_who_say_so() {
    let fixture = Fixture::new(Format::ZarrV2);
    let server = Server::new(fixture.folder.path());
    let (url, root) = (server.url(&fixture.name), fixture.folder.path().to_owned());
    // As a bucket does that may be read and not listed.
    server.misbehave(move |it| (!root.join(&it.path).exists()).then_some(Fault::Status(403)));
    assert_fails_with(read(&Volume::open(&url).unwrap(), fixture.model.bounds()), "403 Forbidden");
    fixture
        .model
        .assert_is(&open(&url, RemoteOptions::default().forbidden_is_absent(true)).unwrap());

    server.misbehave(|_| Some(Fault::Status(403)));
    assert_fails_with(Volume::open(&url), "zarr.json: the server answered 403");
}

#[test]
fn metadata_that_cannot_be_had_is_not_taken_for_absent() {
    let fixture = Fixture::new(Format::ZarrV2);
    let server = Server::new(fixture.folder.path());
    assert_fails_with(Volume::open(server.url("other.zarr")), "not found");
    assert_fails_with(Volume::open(server.url("other.tif")), "no such file");
    server.misbehave(|it| it.path.ends_with(".zattrs").then_some(Fault::Status(405)));
    assert_fails_with(Volume::open(server.url(&fixture.name)), ".zattrs: the server answered 405");
}

#[test]
fn a_server_that_never_answers_is_an_error() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/a.zarr", listener.local_addr().unwrap());
    assert_fails_with(open(&url, impatient().deadline(Duration::ZERO)), "timed out");
}

#[test]
fn under_random_faults_every_read_is_exact_or_an_error() {
    let harmless = [Fault::Chunked, Fault::IgnoreRange];
    let faults = [&PASSING[..], &LASTING, &harmless, &[Fault::HalfRange]].concat();
    let (mut exact, mut failed) = (0, 0);
    for (format, seed) in Format::remote().zip(0..) {
        let fixture = Fixture::new(format);
        let server = Server::new(fixture.folder.path());
        let (faults, mut rng) = (faults.clone(), StdRng::seed_from_u64(seed));
        server
            .misbehave(move |_| faults.choose(&mut rng).copied().filter(|_| rng.random_bool(0.2)));

        let (reader, mut rng) = (reader(), StdRng::seed_from_u64(seed));
        for _ in 0..15 {
            let block = random_block(&fixture.model, &mut rng);
            let volume = open(&server.url(&fixture.name), impatient());
            match volume.and_then(|volume| reader.read(&volume, block)) {
                Ok(voxels) if voxels == fixture.model.bytes(block) => exact += 1,
                Ok(_) => panic!("wrong voxels in {block:?} of {format:?}"),
                Err(_) => failed += 1,
            }
        }
    }
    assert!(exact > 10 && failed > 10, "{exact} reads were exact and {failed} failed");
}

#[test]
fn a_body_that_only_trickles_is_given_up() {
    let options = RemoteOptions::default().deadline(Duration::from_millis(200));
    let (_fixture, server, volume) = served(Format::ZarrV2, options);
    server.misbehave(|_| Some(Fault::Trickle));
    let reader = voxfeed_io::Reader::builder().build().unwrap();
    let error = reader.read(&volume, FIRST_VOXEL).unwrap_err();
    assert!(error.to_string().contains("the server sent only"), "{error}");
}
