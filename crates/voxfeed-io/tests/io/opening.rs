//! A volume is a cheap description: opening reads only metadata, and voxels live in the reader's caches.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    fs,
};

use itertools::Itertools;
use tempfile::TempDir;
use voxfeed_io::{
    Block, DataType, ErrorKind, OpenOptions, Reader, RemoteOptions, Revision, Volume, conformance,
    npy_header,
};

use crate::{
    fixtures::{Fixture, Format, served},
    server::{Fault, Server},
    support::*,
};

thread_local! {
    /// The bytes that this thread has allocated, less those that it has freed.
    static HELD: Cell<isize> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        HELD.set(HELD.get().wrapping_add_unsigned(layout.size()));
        // SAFETY: the caller's promises are those that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HELD.set(HELD.get().wrapping_sub_unsigned(layout.size()));
        // SAFETY: `System` made this allocation.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[test]
fn an_open_file_takes_less_than_2_kb() {
    // A stack also lists each of its pages, and an archive each of its files.
    let has_list = |format: &Format| {
        matches!(
            format,
            Format::StripTiff | Format::Slices | Format::ZippedZarr | Format::ZippedShards
        )
    };
    for (fixture, _server, url) in Format::ALL.into_iter().filter(|it| !has_list(it)).map(served) {
        for name in [fixture.path.to_str().unwrap(), &url] {
            let volumes = Vec::from_iter((0..21).map(|_| Volume::open(name).unwrap()));
            // Counted as they are dropped, since other threads have allocated parts of a remote one.
            let (_shares_the_client, before) = (volumes[0].clone(), HELD.get());
            drop(volumes);
            let each = (before - HELD.get()) / 20;
            // A TIFF lists each of its tiles, of which this one has 30.
            let tiles = if fixture.name == Format::TiledTiff.name() { 30 * 16 } else { 0 };
            assert!((500..2000 + tiles).contains(&each), "{name} takes {each} bytes");
        }
    }
}

#[test]
fn many_files_are_opened_in_order_and_the_first_failure_is_reported() {
    let fixtures = Format::ALL.map(Fixture::new);
    let mut paths = fixtures.iter().map(|fixture| fixture.path.clone()).collect_vec();
    let volumes = OpenOptions::default().open_all(&paths).unwrap();
    fixtures.iter().zip_eq(&volumes).for_each(|(fixture, volume)| fixture.model.assert_is(volume));
    [3, 9].into_iter().for_each(|at| paths[at].push("absent"));
    assert_eq!(OpenOptions::default().open_all(&paths).unwrap_err().path(), paths[3].to_str());
}

#[test]
fn opening_downloads_only_a_header() {
    for (fixture, server, url) in [Format::Png, Format::Npy].map(served) {
        let volume = Volume::open(url).unwrap();
        let sizes = server.take_log().iter().map(|request| request.bytes).collect_vec();
        assert!(matches!(sizes[..], [..=512]), "{sizes:?}");
        fixture.model.assert_is(&volume);
        server.misbehave(|_| Some(Fault::Streamed));
        fixture.model.assert_is(&volume.reopened().unwrap());
    }
}

#[test]
fn a_png_is_decoded_when_it_is_read_and_then_kept_by_the_reader() {
    let fixture = Fixture::new(Format::Png);
    let (volume, reader) = (Volume::open(&fixture.path).unwrap(), reader());
    (0..3).for_each(|_| drop(reader.read(&volume, fixture.model.bounds()).unwrap()));
    assert_eq!((reader.cache_counts().hits, reader.cache_counts().misses), (2, 1));

    edit(&fixture.first_file, |bytes| bytes[1000] ^= 1);
    let damaged = Volume::open(&fixture.path).unwrap();
    assert_eq!(read(&damaged, fixture.model.bounds()).unwrap_err().kind(), ErrorKind::Corrupt);
}

#[test]
fn only_the_last_chunk_beyond_the_budget_is_kept() {
    let fixture = Fixture::new(Format::Png);
    let [first, second] = [(); 2].map(|()| Volume::open(&fixture.path).unwrap());
    let reader = Reader::builder().workers(1).cache_bytes(4000).build().unwrap();
    for volume in [&first, &first, &second, &second, &first] {
        let bounds = fixture.model.bounds();
        assert!(reader.read(volume, bounds).unwrap() == fixture.model.bytes(bounds));
    }
    assert_eq!((reader.cache_counts().hits, reader.cache_counts().misses), (2, 3));
}

#[test]
fn a_remote_npy_is_fetched_in_bands_where_the_server_has_ranges() {
    let folder = TempDir::new().unwrap();
    let (path, server) = (folder.path().join("a.npy"), Server::new(folder.path()));
    let voxels = Vec::from_iter(0..5 * 300 * 400u32);
    write(
        &path,
        [&npy_header(&[5, 300, 400], DataType::U32), bytemuck::cast_slice(&voxels)].concat(),
    );
    let volume = Volume::open(server.url("a.npy")).unwrap();
    assert_eq!(volume.info().chunk_shape, [1, 2, 300, 400]);
    assert!(volume.info().is_contiguous);
    server.take_log();
    let last = read(&volume, Block::new([0, 4, 299, 399], [1; 4])).unwrap();
    assert_eq!(last, 599_999u32.to_le_bytes());
    assert_eq!(server.take_log().iter().map(|it| it.bytes).collect_vec(), [300 * 400 * 4]);
    conformance::check_volume(&volume, &voxels);

    // The same bytes, as Fortran's array of the reversed shape.
    edit(&path, |bytes| {
        let header = String::from_utf8_lossy(&bytes[10..128]).replace("False", "True ");
        bytes[10..128].copy_from_slice(header.replace("5, 300, 400", "400, 300, 5").as_bytes());
    });
    let transposed =
        itertools::iproduct!(0..400, 0..300, 0..5u32).map(|(x, y, z)| (z * 300 + y) * 400 + x);
    let (volume, transposed) =
        (Volume::open(server.url("a.npy")).unwrap(), transposed.collect_vec());
    assert_eq!(volume.info().chunk_shape, [1, 400, 300, 2]);
    conformance::check_volume(&volume, &transposed);
    let local = Volume::open(&path).unwrap();
    let revision = Revision::begin(&local).unwrap().finish(&reader()).unwrap();
    assert!(revision.holds_for(&volume).unwrap(), "bands change no hash");
    drop(volume);

    for fault in [Fault::Gzipped, Fault::IgnoreRange, Fault::Streamed] {
        server.misbehave(move |_| Some(fault));
        let volume = Volume::open(server.url("a.npy")).unwrap();
        assert_eq!(volume.info().chunk_shape, volume.info().shape);
        assert!(
            read(&volume, volume.info().bounds()).unwrap()
                == bytemuck::cast_slice::<_, u8>(&transposed)
        );
    }
}

#[test]
fn the_volumes_of_one_server_share_a_limit_on_requests() {
    let (fixture, server, url) = served(Format::Png);
    let options = RemoteOptions::default().concurrency(3);
    // Each has its own signature, as presigned URLs do.
    let open = |number| open(&format!("{url}?signature={number}"), options.clone()).unwrap();
    let volumes = (0..12).map(open).collect_vec();
    server.take_log();
    server.misbehave(|_| Some(Fault::Slow));
    let blocks = volumes.iter().map(|volume| (volume, fixture.model.bounds())).collect_vec();
    let expected = fixture.model.bytes(fixture.model.bounds()).repeat(12);
    let mut found = vec![0; expected.len()];
    reader().read_into(&blocks, &mut found).unwrap();
    assert!(found == expected);
    assert!((2..=3).contains(&server.most_under_way()), "{}", server.most_under_way());
    assert_eq!(server.take_log().iter().map(|request| &request.query).unique().count(), 12);
}

#[test]
fn volumes_with_other_credentials_do_not_share_a_client() {
    if child_argument().is_none() {
        return Process::start(&mut this_test_as_child("")).assert_passes();
    }
    let (fixture, server, _) = served(Format::Png);
    fs::create_dir(fixture.folder.path().join("bucket")).unwrap();
    fs::rename(&fixture.path, fixture.folder.path().join("bucket/a.png")).unwrap();
    let anonymous = RemoteOptions::default().set("endpoint", format!("http://{}", server.address));
    let signed = anonymous.clone().set("access_key_id", "id").set("secret_access_key", "key");
    let volumes = [signed, anonymous].map(|options| open("s3://bucket/a.png", options).unwrap());
    server.take_log();
    volumes.iter().for_each(|volume| fixture.model.assert_is(volume));
    assert_eq!(server.take_log().iter().map(|it| it.is_signed).collect_vec(), [true, false]);
}

#[test]
fn thousands_of_volumes_are_read_with_256_file_handles() {
    const COPIES: usize = 400;
    if child_argument().is_none() {
        return Process::start(&mut this_test_as_child("")).assert_passes();
    }
    let limit = libc::rlimit { rlim_cur: 256, rlim_max: 256 };
    // SAFETY: `limit` is a valid `rlimit`.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) }, 0);
    let (png, _server, url) = served(Format::Png);
    let [npy, tiff, shards] = [Format::Npy, Format::PlainTiff, Format::Shards].map(Fixture::new);
    let mapped = png.folder.path().join("large.npy");
    let bytes = tiff.model.bytes(tiff.model.bounds());
    write(&mapped, [npy_header(&tiff.model.shape, DataType::U16), bytes].concat());

    let local = [&png, &npy, &tiff, &shards].map(|it| (it.path.clone(), it.model));
    let (mut volumes, mut expected) = (Vec::new(), Vec::new());
    let block = Block::new([0, 0, 3, 3], [1, 1, 9, 9]);
    // The server is in this process, and needs a handle for each connection and each file too.
    let remote = RemoteOptions::default().concurrency(32);
    for (name, model) in local.into_iter().chain([(mapped, tiff.model), (url.into(), png.model)]) {
        volumes.extend((0..COPIES).map(|_| open(name.to_str().unwrap(), remote.clone()).unwrap()));
        expected.extend(model.bytes(block).repeat(COPIES));
    }
    let mut found = vec![0; expected.len()];
    reader().read_into(&volumes.iter().map(|it| (it, block)).collect_vec(), &mut found).unwrap();
    assert!(found == expected);
}
