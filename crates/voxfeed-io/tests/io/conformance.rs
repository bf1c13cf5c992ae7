//! What every source must do, wherever its bytes are.

use std::{array::from_fn, fs};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use voxfeed_io::{Block, DataType, OpenOptions, Reader, Volume};

use crate::{
    fixtures::{Fixture, Format, Model},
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

    let corner = from_fn(|axis| info.chunk_shape[axis] as i64 - 1);
    let mut blocks = vec![
        model.bounds(),
        Block::new([-1; 4], model.shape.map(|length| length + 2)),
        Block::new(corner, [2; 4]),
        Block::new(model.shape.map(|length| length as i64 - 1), [1; 4]),
        Block::new([0, 0, -9, 1 << 40], [1, 1, 2, 3]),
        Block::new([0; 4], [1, 1, 0, 5]),
        Block::new([0; 4], [0; 4]),
    ];
    let mut rng = StdRng::seed_from_u64(0);
    blocks.extend((0..16).map(|_| random_block(model, &mut rng)));
    let expected: Vec<_> = blocks.iter().map(|&block| model.bytes(block)).collect();

    for cache_bytes in [0, 64 << 20] {
        let reader = Reader::builder().workers(2).cache_bytes(cache_bytes).build().unwrap();
        for (&block, expected) in blocks.iter().zip(&expected) {
            assert!(reader.read(volume, block).unwrap() == *expected, "{block:?} of {volume:?}");
        }
    }
    let (together, expected) = (blocks.iter().map(|&block| (volume, block)), expected.concat());
    let mut dirty = vec![0xaa; expected.len()];
    reader().read_into(&together.collect::<Vec<_>>(), &mut dirty).unwrap();
    assert!(dirty == expected, "all boxes at once of {volume:?}");
}

#[test]
fn memory_conforms() {
    let model = Format::Npy.model();
    let voxels = bytemuck::pod_collect_to_vec::<_, u16>(&model.bytes(model.bounds()));
    check(&Volume::from_vec(&model.shape, voxels).unwrap(), &model);
}

#[test]
fn every_format_conforms_on_disk() {
    for fixture in Format::ALL.map(Fixture::new) {
        check(&Volume::open(&fixture.path).unwrap(), &fixture.model);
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
fn channels_are_picked_and_what_a_file_lacks_is_refused() {
    for fixture in Format::ALL.map(Fixture::new) {
        let open = |options: OpenOptions| options.open(&fixture.path);
        let [channels, depth, height, width] = fixture.model.shape;
        let channel =
            |c| fixture.model.bytes(Block::new([c as i64, 0, 0, 0], [1, depth, height, width]));
        let picked = open(OpenOptions::default().channels([channels - 1, 0])).unwrap();
        let expected = [channel(channels - 1), channel(0)].concat();
        assert!(read(&picked, picked.info().bounds()).unwrap() == expected, "{picked:?}");

        assert_fails_with(
            open(OpenOptions::default().channels([channels])),
            "cannot take channels",
        );
        assert_fails_with(open(OpenOptions::default().level(1)), "no level 1");
        assert_fails_with(open(OpenOptions::default().time(1)), "no time point 1");
    }
}
