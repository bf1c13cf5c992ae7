//! What every source must do, wherever its bytes are.

use std::{array::from_fn, fs};

use rand::{RngExt, rngs::StdRng};
use tempfile::TempDir;
use voxfeed_io::{Block, DataType, OpenOptions, Volume, conformance};

use crate::{
    fixtures::{Fixture, Format, Model, jpeg},
    server::{Fault, Server},
    support::*,
};

/// A box that may lie partly or wholly outside.
pub fn random_block(model: &Model, rng: &mut StdRng) -> Block {
    Block::new(
        from_fn(|axis| rng.random_range(-1..model.shape[axis] as i64)),
        from_fn(|axis| rng.random_range(1..=model.shape[axis].min(150) + 1)),
    )
}

pub fn check(volume: &Volume, model: &Model) {
    let info = volume.info();
    let expected = (model.shape, DataType::U16, &model.fill.to_le_bytes()[..]);
    assert_eq!((info.shape, info.data_type, &info.fill[..]), expected, "{volume:?}");
    conformance::check_volume(volume, &model.voxels());
}

#[test]
fn memory_conforms() {
    let model = Format::Npy.model();
    check(&Volume::from_vec(&model.shape, model.voxels()).unwrap(), &model);
}

#[test]
fn every_format_conforms_on_disk() {
    for fixture in Format::ALL.map(Fixture::new) {
        check(&Volume::open(&fixture.path).unwrap(), &fixture.model);
        conformance::check_file(&fixture.path, &fixture.model.voxels());
    }
}

#[test]
fn every_format_conforms_over_http() {
    for fixture in Format::remote().map(Fixture::new) {
        let server = Server::new(fixture.folder.path());
        check(&Volume::open(server.url(&fixture.name)).unwrap(), &fixture.model);
    }
}

#[test]
fn every_format_reads_from_a_server_that_ignores_ranges_or_sends_no_length() {
    for fixture in Format::remote().map(Fixture::new) {
        let server = Server::new(fixture.folder.path());
        for fault in [Fault::IgnoreRange, Fault::Chunked] {
            server.misbehave(move |_| Some(fault));
            fixture.model.assert_is(&Volume::open(server.url(&fixture.name)).unwrap());
        }
    }
}

#[test]
fn a_file_that_is_cut_anywhere_is_an_error_that_names_the_array() {
    for format in Format::ALL {
        let fixture = Fixture::new(format);
        let (server, whole) =
            (Server::new(fixture.folder.path()), fs::read(&fixture.first_file).unwrap());
        // A PNG ends with 20 bytes that hold no pixels.
        let last = whole.len() - if format == Format::Png { 30 } else { 1 };
        for len in [last, whole.len() / 2, 9, 1, 0] {
            write(&fixture.first_file, &whole[..len]);
            assert_fails_with(read_whole(&fixture.path), &fixture.name);
            assert_fails_with(read_whole(server.url(&fixture.name)), &fixture.name);
        }
    }
}

#[test]
fn what_a_file_lacks_is_refused_by_name() {
    for fixture in Format::ALL.map(Fixture::new) {
        let open = |options: OpenOptions| options.open(&fixture.path);
        assert_fails_with(open(OpenOptions::default().channels([9])), "cannot take channels");
        assert_fails_with(open(OpenOptions::default().level(1)), "no level 1");
        assert_fails_with(open(OpenOptions::default().time(1)), "no time point 1");
    }
}

#[test]
fn jpeg_conforms() {
    let (folder, (file, pixels)) = (TempDir::new().unwrap(), jpeg::flat_blocks(37, 45));
    write(&folder.path().join("photo.jpg"), file);
    conformance::check_file(folder.path().join("photo.jpg"), &pixels);
    let server = Server::new(folder.path());
    conformance::check_volume(&Volume::open(server.url("photo.jpg")).unwrap(), &pixels);
}
