//! Caches that follow the data and the memory, and what a loader decodes through them.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::executor::block_on;
use itertools::iproduct;
use serde_json::json;
use voxfeed::{
    DataLoaderBuilder, Decode, Statistics, Values,
    io::{Block, Buffers, Reader},
    prelude::*,
};
use voxfeed_benches::{Link, Server};
use voxfeed_ops::sampler::Queue;

use crate::{
    decode::files::{Stored, lzw},
    reference::indices,
    support::*,
};

const STEP: usize = Queue::STEP_BYTES;

/// A volume of 5,000 bricks that differ, where a step of the cache has 4,096.
fn more_than_a_step() -> Known<u64> {
    Known::new([1, 50 * 64, 100 * 64], |[_, y, x]| (y * 100 * 64 + x) as u64)
}

fn sample(queue: &mut Queue, crop: Crop, values: Values) -> Vec<u8> {
    queue.push(queue.planner().plan(&[crop], values).unwrap());
    queue.pop().unwrap().unwrap().download().unwrap().to_vec()
}

#[test]
fn a_cache_grows_with_its_bricks_and_shrinks_between_plans_without_changing_a_voxel() {
    let known = more_than_a_step();
    let mut queue = Queue::growing(&device(), Reader::builder().build().unwrap()).unwrap();
    let size = |queue: &Queue| queue.statistics().brick_cache_bytes as usize;
    let mut read_all = |limits: [usize; 2]| {
        queue.set_limit(limits[0]);
        for y in (0..3200).step_by(320) {
            let band = Crop::aligned(&known.volume, [0, y, 0], [1, 320, 6400]);
            queue.push(queue.planner().plan(&[band], Values::Stored).unwrap());
        }
        queue.set_limit(limits[1]);
        for expected in known.voxels.chunks(320 * 6400) {
            assert!(queue.pop().unwrap().unwrap().to_vec::<u64>().unwrap() == expected);
        }
        (size(&queue), queue.statistics().brick_misses)
    };
    assert_eq!(read_all([9 * STEP; 2]), (2 * STEP, 5001));
    assert_eq!(read_all([9 * STEP, STEP + STEP / 2]), (STEP, 5001));
    assert_eq!(read_all([2 * STEP; 2]), (2 * STEP, 5001 + 5001 - 4096));
    assert_eq!(read_all([0; 2]).0, STEP);
}

#[test]
fn every_kernel_reaches_the_pages_of_a_later_allocation() {
    let mut queue = Queue::growing(&device(), Reader::builder().build().unwrap()).unwrap();
    queue.set_limit(2 * STEP);
    let filler = more_than_a_step();
    sample(&mut queue, Crop::aligned(&filler.volume, [0; 3], filler.shape), Values::Stored);
    assert_eq!(queue.statistics().brick_cache_bytes as usize, 2 * STEP);

    let known = Known::noise([1, 300, 400], 1);
    let tiff = Stored::tiff([300, 400], 300, &[lzw(&known.voxels)]);
    let volumes = [Decode::Host, Decode::Device].map(|decode| tiff.open(decode).unwrap());
    for volume in &volumes {
        for crop in [
            Crop::oriented(volume, [150.2, 200.7], [[0.9, 0.4], [-0.4, 0.9]], [280, 330]),
            Crop::points(volume, Vec::from_iter((0..450).map(|x| [x as f64 * 0.6, x as f64]))),
        ] {
            let expected = sampler(ROOMY_CACHE).sample(std::slice::from_ref(&crop), Values::Float);
            assert!(
                sample(&mut queue, crop, Values::Float) == *expected.unwrap().download().unwrap()
            );
        }
    }
}

/// Noise in 4 × 3 × 3 LZ4 chunks of this `side`, of which the last ones are cut.
fn compressed(side: usize) -> (Stored, Known<u8>) {
    let known = Known::noise([4 * side - 5, 3 * side - 40, 3 * side], 2);
    let zarr = Stored::zarr(&known.shape, &[side; 3], "|u1", json!({"id": "lz4"}));
    for (z, y, x) in iproduct!(0..4, 0..3, 0..3) {
        let voxel = |at: [usize; 3]| {
            known.at([0, 1, 2].map(|dim| ([z, y, x][dim] * side + at[dim]) as i64))
        };
        let chunk = Vec::from_iter(indices([side; 3]).map(voxel));
        zarr.put(&format!("{z}.{y}.{x}"), &lz4_flex::compress_prepend_size(&chunk));
    }
    (zarr, known)
}

type Builder = DataLoaderBuilder<Batch<Place>>;

/// Runs an epoch of crops from `case`, and checks each against `known`.
fn run(case: Case, known: &Known<u8>, set: impl Fn(Builder) -> Builder) -> Statistics {
    let builder = DataLoader::builder(RandomCrops::new([case], [20; 3], 600).unwrap());
    let loader = set(builder.batch_size(4)).build(&burn_device()).unwrap();
    for batch in loader.iter().map(Result::unwrap) {
        let voxels = |place: &Place| {
            let origin = place.origin;
            indices([20; 3])
                .map(move |at| known.at([0, 1, 2].map(|dim| origin[dim] + at[dim] as i64)))
        };
        let expected = Vec::from_iter(batch.data().iter().flat_map(voxels).map(f32::from));
        assert!(floats::<5>(batch.tensor("ct").unwrap()) == expected);
    }
    loader.statistics()
}

#[test]
fn by_default_a_chunk_is_decoded_once_and_no_budget_changes_a_voxel() {
    // Chunks of 64 are made of bricks, and chunks of 50 cut through them.
    for side in [64, 50] {
        let (zarr, known) = compressed(side);
        let case = Case::new("ct", zarr.open(Decode::Host).unwrap());
        let roomy = run(case.clone(), &known, |builder| builder).sampler;
        assert_eq!((roomy.decoded.chunks, roomy.decoded.decodes), (36, 36), "{roomy:?}");
        assert_eq!(roomy.bricks_ahead > 0, side == 64);

        let tight = run(case, &known, |it| it.device_cache_bytes(TINY_CACHE).host_cache_bytes(0));
        assert!(tight.sampler.decoded.per_chunk() > 10.0, "{tight}");
        let sizes = (tight.sampler.brick_cache_bytes, tight.sampler.chunk_cache_bytes);
        assert_eq!(sizes, (TINY_CACHE as u64, 0));
    }
}

#[test]
fn whole_chunks_go_to_the_device_and_need_no_cache_on_the_host() {
    let (zarr, known) = compressed(64);
    let case = Case::new("ct", zarr.open(Decode::Host).unwrap());
    let decoded = run(case, &known, |builder| builder.host_cache_bytes(0)).sampler.decoded;
    assert_eq!((decoded.chunks, decoded.decodes), (36, 36));
}

#[test]
fn a_read_that_overtakes_the_look_ahead_leaves_it_nothing_to_decode() {
    struct Voxels(Vec<[u8; 1]>);
    impl Buffers for Voxels {
        fn buffers(&mut self) -> impl Iterator<Item = &mut [u8]> {
            self.0.iter_mut().map(|voxel| voxel.as_mut_slice())
        }
    }
    let (zarr, _) = compressed(64);
    let volume = zarr.open(Decode::Host).unwrap();
    let corner = |(z, y, x)| (volume.clone(), Block::new([0, z, y, x].map(|it| 64 * it), [1; 4]));
    let blocks = Vec::from_iter(iproduct!(0..4, 0..3, 0..3).map(corner));
    for _ in 0..50 {
        let reader = Reader::builder().workers(3).build().unwrap();
        reader.load_ahead(blocks.clone(), usize::MAX);
        block_on(reader.start_uncached(blocks.clone(), Voxels(vec![[0]; 36]))).unwrap();
        assert_eq!((reader.decode_counts().decodes, reader.cached_bytes()), (36, 0));
    }
}

#[test]
fn cases_that_fit_the_device_only_one_by_one_keep_their_chunks_on_the_host() {
    let (zarr, _) = compressed(64);
    // Each has 7.5 MiB of bricks.
    let cases = [(); 6].map(|()| Case::new("ct", zarr.open(Decode::Host).unwrap()));
    let builder = DataLoader::builder(RandomCrops::new(cases, [20; 3], 3000).unwrap());
    let loader = builder.batch_size(30).device_cache_bytes(10 << 20).build(&burn_device()).unwrap();
    assert!(loader.iter().all(|batch| batch.is_ok()));
    assert_eq!(loader.statistics().sampler.decoded.per_chunk(), 1.0);
}

#[test]
fn a_chunk_is_kept_whatever_share_of_the_hosts_budget_it_takes() {
    let (zarr, _) = compressed(64);
    let volume = zarr.open(Decode::Host).unwrap();
    for percent in (50..=110).step_by(2) {
        let reader = Reader::builder().workers(1).cache_bytes(1 << 30).build().unwrap();
        reader.resize_cache(64 * 64 * 64 * 100 / percent);
        (0..3).for_each(|_| drop(reader.read(&volume, Block::new([0; 4], [1; 4])).unwrap()));
        assert_eq!(reader.decode_counts().decodes, 1, "at {percent}%");
    }
}

#[test]
fn a_remote_chunk_is_fetched_once_even_if_the_device_holds_few_bricks() {
    let (zarr, known) = compressed(64);
    let link = Link { latency: Duration::from_millis(2), bytes_per_second: f64::INFINITY };
    let server = Server::start(zarr.path.clone(), link).unwrap();
    let case = Case::new("ct", Volume::open(&server.url).unwrap());
    server.traffic.lock().unwrap().requests.clear();
    run(case, &known, |builder| builder.device_cache_bytes(TINY_CACHE));
    let requests = &server.traffic.lock().unwrap().requests;
    assert_eq!(Vec::from_iter(requests.values().map(Vec::len)), [1; 36]);
}

#[test]
fn no_chunk_beyond_a_region_is_decoded() {
    let (zarr, known) = compressed(64);
    let case = Case::new("ct", zarr.open(Decode::Host).unwrap());
    let region = case.region([70, 0, 0], [50, 64, 100]).unwrap();
    assert_eq!(run(region, &known, |builder| builder).sampler.decoded.chunks, 2);
}

#[test]
fn looking_ahead_describes_later_batches_but_samples_only_those_of_the_prefetch() {
    let (zarr, known) = compressed(64);
    for (volume, ahead) in [(zarr.open(Decode::Host).unwrap(), 60), (known.volume, 0)] {
        let [described, sampled] = [(); 2].map(|()| Arc::new(AtomicU64::new(0)));
        let [on_describing, on_sampling] = [&described, &sampled].map(Arc::clone);
        let crops = dataset(1000, move |_, rng| {
            on_describing.fetch_add(1, Relaxed);
            let origin = [(); 3].map(|()| rng.random_range(0..100));
            Ok(Sample::new(()).image("ct", Crop::aligned(&volume, origin, [4; 3])))
        });
        let builder = DataLoader::builder_with(crops, move |_, arrays, _| {
            on_sampling.fetch_add(1, Relaxed);
            Ok(arrays)
        });
        let loader = builder.prefetch(3).build(&burn_device()).unwrap();
        let mut epoch = loader.iter();
        epoch.by_ref().take(20).for_each(|batch| drop(batch.unwrap()));
        let counts = || [&described, &sampled].map(|count| count.load(Relaxed));
        assert!(eventually(|| counts() == [23 + ahead, 23]), "{:?}", counts());
    }
}
