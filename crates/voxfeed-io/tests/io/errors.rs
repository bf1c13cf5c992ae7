//! Each failure has the kind, the path, the chunk and the source that a program matches on.

use std::{error::Error as _, fs, io, net::TcpListener, time::Duration};

use voxfeed_io::{Axes, Block, DataType, Error, ErrorKind, RemoteOptions, Volume, Writer};

use crate::{
    fixtures::{Fixture, Format, served},
    server::Fault,
    support::*,
};

fn io_kind(error: &Error) -> io::ErrorKind {
    error.source().unwrap().downcast_ref::<io::Error>().unwrap().kind()
}

#[test]
fn a_missing_file_is_not_found_on_a_disk_and_on_a_server() {
    let (fixture, server, _) = served(Format::Npy);
    for name in ["absent.zarr", "absent.tif", "absent.npy", "absent.png"] {
        let local = fixture.folder.path().join(name).display().to_string();
        for path in [&local, &server.url(name)] {
            let error = Volume::open(path).unwrap_err();
            assert_eq!((error.kind(), error.path()), (ErrorKind::NotFound, Some(&**path)));
        }
        assert_eq!(io_kind(&Volume::open(local).unwrap_err()), io::ErrorKind::NotFound);
    }
}

#[test]
fn a_status_has_its_kind_when_a_volume_is_opened_and_when_it_is_read() {
    let impatient = || RemoteOptions::default().deadline(Duration::ZERO);
    for (fixture, server, url) in Format::remote().map(served) {
        let volume = open(&url, impatient()).unwrap();
        for (status, kind) in [
            (401, ErrorKind::Forbidden),
            (403, ErrorKind::Forbidden),
            (503, ErrorKind::Unreachable),
        ] {
            server.misbehave(move |_| Some(Fault::Status(status)));
            let unopened = open(&url, impatient()).unwrap_err();
            assert_eq!(
                (unopened.kind(), unopened.path(), unopened.chunk()),
                (kind, Some(&*url), None)
            );
            let unread = read(&volume, fixture.model.bounds()).unwrap_err();
            assert_eq!((unread.kind(), unread.path()), (kind, Some(&*volume.info().location)));
            assert!(unread.chunk().is_some(), "{unread}");
            assert!(unread.source().unwrap().to_string().contains(&status.to_string()), "{unread}");
        }
    }
}

#[test]
fn a_server_that_hangs_up_is_unreachable_and_no_cause_has_the_query() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/a.png?token=secret", listener.local_addr().unwrap());
    let hang_up = std::thread::spawn(move || drop(listener.accept()));
    let error = open(&url, RemoteOptions::default().deadline(Duration::ZERO)).unwrap_err();
    hang_up.join().unwrap();
    assert_eq!(error.kind(), ErrorKind::Unreachable);
    assert!(error.source().is_some() && !format!("{error:?}").contains("secret"), "{error:?}");
}

#[test]
fn a_url_that_is_refused_is_named_without_its_secrets() {
    let (_fixture, server, url) = served(Format::Png);
    let with_secrets = format!("http://user:secret@{}/Png.png?token=secret", server.address);
    let error = open(&with_secrets, RemoteOptions::default().concurrency(0)).unwrap_err();
    assert_eq!((error.kind(), error.path()), (ErrorKind::InvalidInput, Some(&*url)));
}

#[test]
fn a_damaged_chunk_is_corrupt_and_named() {
    let fixture = Fixture::new(Format::ZarrV2);
    write(&fixture.first_file, "no compressed stream");
    let error = read_whole(&fixture.path).unwrap_err();
    let key = fixture.first_file.strip_prefix(&fixture.path).unwrap().to_str();
    assert_eq!(
        (error.kind(), error.path(), error.chunk()),
        (ErrorKind::Corrupt, fixture.path.to_str(), key)
    );
    assert!(error.to_string().ends_with(&error.source().unwrap().to_string()));
    assert_eq!(voxfeed_io::full_message(&error), error.to_string());
}

#[test]
fn what_is_unsupported_or_too_large_says_which_it_is() {
    let fixture = Fixture::new(Format::ZarrV2Raw);
    let file = fixture.path.join(".zarray");
    let sound: serde_json::Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
    for (key, value, kind) in [
        ("compressor", r#"{"id": "bz2"}"#, ErrorKind::Unsupported),
        ("dtype", r#""<c8""#, ErrorKind::Unsupported),
        ("chunks", "[2, 2000, 2000, 2000]", ErrorKind::OverLimit),
        ("shape", "[2, 2, 2, 2000000000]", ErrorKind::OverLimit),
        ("shape", r#""wide""#, ErrorKind::Corrupt),
    ] {
        let mut metadata = sound.clone();
        metadata[key] = value.parse().unwrap();
        write(&file, metadata.to_string());
        assert_eq!(Volume::open(&fixture.path).unwrap_err().kind(), kind, "{key}: {value}");
    }

    let create = |name, shape| {
        Writer::create(fixture.folder.path().join(name), Axes::Zyx, shape, DataType::U8)
    };
    let kind = |name, shape| create(name, shape).err().unwrap().kind();
    assert_eq!(kind("a.png", [1, 2, 2, 2]), ErrorKind::Unsupported);
    assert_eq!(kind("a.npy", [1, 1 << 20, 1 << 20, 1 << 20]), ErrorKind::OverLimit);
    assert_eq!(kind("absent/a.npy", [1, 2, 2, 2]), ErrorKind::NotFound);
}

#[test]
fn a_box_beyond_all_memory_is_out_of_memory() {
    let volume = Volume::from_vec(&[1, 1], vec![0u8]).unwrap();
    let error = read(&volume, Block::new([0; 4], [1, 1 << 20, 1 << 20, 1 << 20])).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutOfMemory);
}
