//! The disk cache serves what it was given, or nothing.

use std::{fs, path::Path, sync::mpsc, time::Duration};

use itertools::Itertools;
use tempfile::TempDir;
use voxfeed_io::{Block, DiskCache, RemoteOptions, Volume};
use xxhash_rust::xxh3::xxh3_128;

use crate::{
    fixtures::{Fixture, Format},
    server::{Fault, Request, Server},
    support::*,
};

const ROOMY: u64 = 64 << 20;
/// A fifth of what the chunks of a Zarr fixture take.
const TIGHT: u64 = 48 << 10;

struct Setup {
    fixture: Fixture,
    server: Server,
    folder: TempDir,
}

fn cached(url: &str, folder: impl AsRef<Path>, budget: u64) -> (Volume, DiskCache) {
    let cache = DiskCache::new(folder, budget).unwrap();
    (open(url, RemoteOptions::default().disk_cache(cache.clone())).unwrap(), cache)
}

impl Setup {
    fn new(format: Format) -> Self {
        let fixture = Fixture::new(format);
        Self {
            server: Server::new(fixture.folder.path()),
            fixture,
            folder: TempDir::new().unwrap(),
        }
    }

    fn url(&self) -> String {
        self.server.url(&self.fixture.name)
    }

    /// The requests after opening, when everything is read twice.
    fn requests(&self, options: RemoteOptions) -> Vec<Request> {
        let cache = DiskCache::new(&self.folder, ROOMY).unwrap();
        let volume = open(&self.url(), options.disk_cache(cache)).unwrap();
        self.server.take_log();
        (0..2).for_each(|_| self.fixture.model.assert_is(&volume));
        self.server.take_log()
    }

    /// Reads everything as a new process would. Returns the downloads after opening, the hits and the misses.
    fn epoch(&self, budget: u64) -> (usize, u64, u64) {
        let (volume, cache) = cached(&self.url(), &self.folder, budget);
        self.server.take_log();
        self.fixture.model.assert_is(&volume);
        (
            self.server.take_log().iter().filter(|it| it.method == "GET").count(),
            cache.counts().hits,
            cache.counts().misses,
        )
    }
}

#[test]
fn a_second_epoch_downloads_no_chunk() {
    let formats =
        [Format::ZarrV2, Format::OmeZarr, Format::Shards, Format::TiledTiff, Format::PlainTiff];
    for setup in formats.map(Setup::new) {
        let (requests, hits, misses) = setup.epoch(ROOMY);
        assert!(requests > 0 && hits == 0);
        assert_eq!(setup.epoch(ROOMY), (0, misses, 0), "{}", setup.fixture.name);
    }
}

#[test]
fn the_budget_holds_and_other_files_are_left_alone() {
    let setup = Setup::new(Format::ZarrV3);
    let own_file = setup.folder.path().join("notes.txt");
    write(&own_file, "");
    let size = || {
        files_under(setup.folder.path())
            .iter()
            .map(|file| file.metadata().unwrap().len())
            .sum::<u64>()
    };

    setup.epoch(ROOMY);
    assert!(size() > TIGHT);
    for budget in [TIGHT, TIGHT, 0] {
        assert!(setup.epoch(budget).0 > 0);
        assert!(size() <= budget);
    }
    assert_eq!(files_under(setup.folder.path()), [own_file]);
}

#[test]
fn a_damaged_entry_is_a_miss_and_is_replaced() {
    let setup = Setup::new(Format::ZarrV2Raw);
    let (entries, ..) = setup.epoch(ROOMY);
    let files = files_under(setup.folder.path());
    assert_eq!(files.len(), entries);

    let another_chunk = fs::read(&files[entries - 1]).unwrap();
    edit(&files[0], Vec::clear);
    edit(&files[1], |bytes| bytes.truncate(10));
    edit(&files[2], |bytes| bytes.truncate(bytes.len() - 1));
    edit(&files[3], |bytes| bytes.push(0));
    edit(&files[4], |bytes| bytes.fill(0));
    edit(&files[5], |bytes| bytes[20] ^= 1);
    edit(&files[6], |bytes| *bytes.last_mut().unwrap() ^= 1);
    write(&files[7], another_chunk);
    assert_eq!(setup.epoch(ROOMY), (8, entries as u64 - 8, 8));
    assert_eq!(setup.epoch(ROOMY).0, 0);
}

#[test]
fn failures_are_not_kept_nor_is_a_403_that_stood_for_absent() {
    let setup = Setup::new(Format::ZarrV3);
    let cache = DiskCache::new(&setup.folder, ROOMY).unwrap();
    let options = RemoteOptions::default().disk_cache(cache).deadline(Duration::ZERO);
    let volume = open(&setup.url(), options.forbidden_is_absent(true)).unwrap();
    for fault in [Fault::Cut, Fault::Status(500), Fault::Status(403)] {
        setup.server.misbehave(move |_| Some(fault));
        assert_eq!(read(&volume, volume.info().bounds()).is_ok(), fault == Fault::Status(403));
    }
    assert!(files_under(setup.folder.path()).is_empty());
}

#[test]
fn equal_keys_on_two_servers_are_kept_apart() {
    let (first, second) = (Setup::new(Format::ZarrV3), Setup::new(Format::ZarrV3));
    first.epoch(ROOMY);
    let (volume, cache) = cached(&second.url(), &first.folder, ROOMY);
    second.fixture.model.assert_is(&volume);
    assert_eq!(cache.counts().hits, 0);
}

#[test]
fn a_cache_that_has_lost_its_folder_only_misses() {
    let setup = Setup::new(Format::ZarrV3);
    let (volume, _) = cached(&setup.url(), &setup.folder, ROOMY);
    fs::remove_dir_all(&setup.folder).unwrap();
    setup.fixture.model.assert_is(&volume);
}

#[test]
fn processes_share_a_cache_and_may_be_killed_at_any_moment() {
    const FORMAT: Format = Format::ZarrV2Raw;
    if let Some(argument) = child_argument() {
        let [epochs, url, folder] = argument.lines().collect::<Vec<_>>()[..] else { panic!() };
        // The budget is tight, so that entries are written and deleted all the time.
        let (volume, _) = cached(url, folder, TIGHT);
        return (0..epochs.parse::<u32>().unwrap()).for_each(|_| FORMAT.model().assert_is(&volume));
    }
    let setup = Setup::new(FORMAT);
    let start = |epochs: u32| {
        let argument = format!("{epochs}\n{}\n{}", setup.url(), setup.folder.path().display());
        Process::start(&mut this_test_as_child(&argument))
    };
    for requests_before_the_kill in [10, 35, 60, 150] {
        let (sender, requests) = mpsc::channel();
        setup.server.misbehave(move |_| sender.send(()).ok().and(None));
        let mut victims = [start(u32::MAX), start(u32::MAX)];
        for _ in 0..requests_before_the_kill {
            requests.recv_timeout(Duration::from_secs(60)).unwrap();
        }
        let survivor = start(2);
        assert!(victims.iter_mut().all(|victim| victim.0.try_wait().unwrap().is_none()));
        drop(victims);
        survivor.assert_passes();
    }
    assert!(setup.epoch(ROOMY).1 > 0);
    assert_eq!(setup.epoch(ROOMY).0, 0);
}

#[test]
fn an_answer_that_does_not_decode_is_not_kept() {
    for setup in [Format::ZarrV2, Format::OmeZarr].map(Setup::new) {
        let (volume, _) = cached(&setup.url(), &setup.folder, ROOMY);
        setup.server.misbehave(|_| Some(Fault::Status(200)));
        let reader = voxfeed_io::Reader::builder().build().unwrap();
        assert!(reader.read(&volume, volume.info().bounds()).is_err());
        setup.server.misbehave(|_| None);
        setup.epoch(ROOMY);
    }
}

#[test]
fn an_absent_chunk_is_asked_for_again_after_a_day() {
    let setup = Setup::new(Format::ZarrV2);
    let (volume, _) = cached(&setup.url(), &setup.folder, ROOMY);
    setup.server.misbehave(|_| Some(Fault::Status(404)));
    voxfeed_io::Reader::builder().build().unwrap().read(&volume, volume.info().bounds()).unwrap();
    setup.server.misbehave(|_| None);
    let yesterday = std::time::SystemTime::now() - Duration::from_hours(25);
    for entry in setup.folder.path().join("voxfeed-chunks-v1").read_dir().unwrap() {
        fs::File::open(entry.unwrap().path()).unwrap().set_modified(yesterday).unwrap();
    }
    assert!(!setup.requests(RemoteOptions::default().immutable(true)).is_empty());
}

#[test]
fn each_file_is_checked_once_in_a_run_unless_it_is_immutable() {
    for setup in [Format::ZarrV2, Format::Shards].map(Setup::new) {
        let first = setup.requests(RemoteOptions::default());
        assert!(first.iter().all(|request| request.method == "GET"));
        let second = setup.requests(RemoteOptions::default());
        assert!(second.iter().all(|request| request.method == "HEAD"));
        assert_eq!(second.len(), first.iter().map(|request| &request.path).unique().count());
        assert!(setup.requests(RemoteOptions::default().immutable(true)).is_empty());
    }
}

#[test]
fn a_volume_that_was_rewritten_is_fetched_again() {
    let refuses_head = |request: &Request| (request.method == "HEAD").then_some(Fault::Status(403));
    let plans: [fn(&Request) -> _; 3] = [|_| None, |_| Some(Fault::NoStamp), refuses_head];
    for plan in plans {
        let setup = Setup::new(Format::ZarrV2Raw);
        setup.server.misbehave(plan);
        let chunks = files_under(&setup.fixture.path)
            .into_iter()
            .filter(|it| !it.to_string_lossy().contains("/.z"));
        let [changed, added, removed] = chunks.collect_vec()[..3].to_vec().try_into().unwrap();
        let later = fs::read(&added).unwrap();
        fs::remove_file(&added).unwrap();
        let through_cache = || {
            let (volume, _) = cached(&setup.url(), &setup.folder, ROOMY);
            read(&volume, volume.info().bounds()).unwrap()
        };
        let before = through_cache();
        edit(&changed, |bytes| bytes[0] ^= 1);
        write(&added, later);
        fs::remove_file(removed).unwrap();
        let after = through_cache();
        assert!(after != before && after == read_whole(&setup.fixture.path).unwrap());
    }
}

#[test]
fn an_entry_of_version_1_is_fetched_once_more_unless_it_is_immutable() {
    let setup = Setup::new(Format::ZarrV2Raw);
    let folder = setup.folder.path().join("voxfeed-chunks-v1");
    let requests = setup.requests(RemoteOptions::default());
    fs::remove_dir_all(&folder).unwrap();
    for Request { path, .. } in &requests {
        let place = "[None, None, None, None, None]";
        let name = xxh3_128(format!("{} {place} {path:?} Whole", setup.server.url("")).as_bytes());
        let chunk = fs::read(setup.fixture.folder.path().join(path)).ok();
        let len = chunk.as_ref().map_or(u64::MAX, |chunk| chunk.len() as u64);
        let contents = [&len.to_le_bytes()[..], &chunk.unwrap_or_default()].concat();
        let checksum = xxh3_128(&[&name.to_le_bytes()[..], &contents].concat());
        write(
            &folder.join(format!("{name:032x}")),
            [&checksum.to_le_bytes()[..], &contents].concat(),
        );
    }
    assert!(setup.requests(RemoteOptions::default().immutable(true)).is_empty());
    assert_eq!([setup.epoch(ROOMY).0, setup.epoch(ROOMY).0], [requests.len(), 0]);
}

#[test]
fn an_encoded_shard_is_read_also_if_only_its_index_is_kept() {
    let setup = Setup::new(Format::RawShards);
    setup.server.misbehave(|request| {
        let is_far = request.range.as_ref().is_some_and(|range| !range.starts_with(['0', '-']));
        Some(if is_far { Fault::Status(416) } else { Fault::Gzipped })
    });
    for z in [0, 4] {
        let options = RemoteOptions::default()
            .immutable(true)
            .disk_cache(DiskCache::new(&setup.folder, ROOMY).unwrap());
        let block = Block::new([0, z, 0, 0], [1; 4]);
        assert_eq!(
            read(&open(&setup.url(), options).unwrap(), block).unwrap(),
            setup.fixture.model.bytes(block)
        );
    }
}
