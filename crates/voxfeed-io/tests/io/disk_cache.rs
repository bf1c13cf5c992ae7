//! The disk cache serves what it was given, or nothing.

use std::{fs, path::Path, sync::mpsc, time::Duration};

use tempfile::TempDir;
use voxfeed_io::{DiskCache, RemoteOptions, Volume};

use crate::{
    fixtures::{Fixture, Format},
    server::{Fault, Server},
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

    /// Reads everything as a new process would. Returns the requests after opening, the hits and the misses.
    fn epoch(&self, budget: u64) -> (usize, u64, u64) {
        let (volume, cache) = cached(&self.url(), &self.folder, budget);
        self.server.take_log();
        self.fixture.model.assert_is(&volume);
        (self.server.take_log().len(), cache.counts().hits, cache.counts().misses)
    }
}

#[test]
fn a_second_epoch_makes_no_request_for_a_chunk() {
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
    assert_eq!(setup.epoch(ROOMY).1, 0);
}
