//! The brick cache: what it loads, what it keeps, and that none of it shows in the result.

use voxfeed::{Sampler, Values, prelude::*};

use crate::support::*;

fn voxels(sampler: &mut Sampler, crops: &[Crop]) -> Vec<f32> {
    sampler.sample(crops, Values::Float).unwrap().to_vec().unwrap()
}

#[test]
fn a_request_larger_than_the_budget_is_served_in_parts_with_the_same_bits() {
    let known = Known::noise([150, 140, 160], 1);
    let mut rng = rng(2);
    let crops = [(); 3]
        .map(|()| Crop::oriented(&known.volume, [70.3; 3], random_axes(&mut rng), [61, 75, 90]));
    let (mut tiny, mut roomy) = (sampler(TINY_CACHE), sampler(ROOMY_CACHE));
    assert!(voxels(&mut tiny, &crops) == voxels(&mut roomy, &crops));
    assert!(tiny.statistics().launches > 3);
    assert_eq!(roomy.statistics().launches, 1);
}

#[test]
fn more_bricks_than_the_pinned_ring_holds_pass_through_it() {
    // Twice 2,500 bricks, where the ring holds 2,048.
    let shape = [1, 50 * 64, 50 * 64];
    let known = Known::new(shape, |[_, y, x]| (y * shape[2] + x) as u64);
    let mut sampler = sampler(128 << 20);
    for _ in 0..2 {
        let volume = Volume::from_vec(&shape, known.voxels.clone()).unwrap();
        let image =
            sampler.sample(&[Crop::aligned(&volume, [0; 3], shape)], Values::Stored).unwrap();
        assert!(image.to_vec::<u64>().unwrap() == known.voxels);
    }
}

#[test]
fn resident_bricks_are_not_loaded_again_until_they_are_evicted() {
    let known = Known::noise([32, 32, 32 * 40], 3);
    let mut sampler = sampler(TINY_CACHE);
    let mut misses_for = |brick: i64| {
        let before = sampler.statistics().brick_misses;
        let first =
            voxels(&mut sampler, &[Crop::aligned(&known.volume, [0, 0, 32 * brick], [32; 3])])[0];
        assert_eq!(first, f32::from(known.at([0, 0, 32 * brick])));
        sampler.statistics().brick_misses - before
    };
    // The first request also loads the brick of fill values.
    assert_eq!([0, 0, 1, 0].map(&mut misses_for), [2, 0, 1, 0]);
    assert_eq!((2..40).map(&mut misses_for).sum::<u64>(), 38);
    assert_eq!(misses_for(0), 1);
}

#[test]
fn blank_bricks_are_loaded_once_and_then_need_no_page() {
    let sparse = Known::new([64, 128, 128], |at| u8::from(at == [40, 70, 100]) * 7);
    let (mut sampler, all) =
        (sampler(TINY_CACHE), [Crop::aligned(&sparse.volume, [0; 3], sparse.shape)]);
    let expected = Vec::from_iter(sparse.voxels.iter().map(|&it| f32::from(it)));
    assert!(voxels(&mut sampler, &all) == expected);
    let loaded = sampler.statistics().brick_misses;
    assert!(voxels(&mut sampler, &all) == expected);
    assert!(loaded >= 32 && sampler.statistics().brick_misses <= loaded + 1);
}

#[test]
fn only_touched_bricks_are_loaded() {
    let volume = RawZarr::new([100_000; 3], [128; 3], 0);
    let misses = |axes, shape| {
        let mut sampler = sampler(ROOMY_CACHE);
        voxels(&mut sampler, &[Crop::oriented(&volume.open(), [336.5; 3], axes, shape)]);
        sampler.statistics().brick_misses - 1
    };
    // The diagonal's bounding box has 11³ bricks. It passes 11, and 6 more at each of 10 corners.
    assert_eq!(misses([[0.0; 3], [0.0; 3], [1.0; 3]], [1, 1, 321]), 11 + 6 * 10);
    assert_eq!(misses([[3200.0, 0.0, 0.0], [0.0, 3200.0, 0.0], [0.0, 0.0, 3200.0]], [3; 3]), 27);
}

#[test]
fn a_short_chunk_fails_only_its_requests_and_is_not_cached() {
    let zarr = RawZarr::new([32, 32, 64], [32; 3], 0);
    zarr.put("0.0.0", &[5; 32 * 32 * 32]);
    zarr.put("0.0.1", &[6; 100]);
    let volume = zarr.open();
    let row = |width| [Crop::aligned(&volume, [0, 0, 31], [1, 1, width])];
    let mut sampler = sampler(TINY_CACHE);

    for _ in 0..2 {
        assert_fails_with(
            sampler.sample(&row(2), Values::Float),
            "chunk 0.0.1: it holds 100 bytes",
        );
        assert_eq!(voxels(&mut sampler, &row(1)), [5.0]);
    }
    zarr.put("0.0.1", &[6; 32 * 32 * 32]);
    assert_eq!(voxels(&mut sampler, &row(2)), [5.0, 6.0]);
}

#[test]
fn a_failure_in_an_early_part_leaves_the_cache_whole() {
    let zarr = RawZarr::new([32, 32, 32 * 99], [32; 3], 7);
    zarr.put("0.0.3", b"junk");
    let volume = zarr.open();
    let mut sampler = sampler(TINY_CACHE);
    assert_fails_with(
        sampler.sample(&[Crop::aligned(&volume, [0; 3], [1, 1, 32 * 99])], Values::Float),
        "0.0.3",
    );
    assert_eq!(
        voxels(&mut sampler, &[Crop::aligned(&volume, [0, 0, 128], [1, 1, 3000])]),
        [7.0; 3000]
    );
}

#[test]
fn budgets_out_of_range_are_refused() {
    assert_fails_with(Sampler::with_cache(&device(), TINY_CACHE - 1), "512 KiB");
    assert_fails_with(
        Sampler::with_cache(&device(), usize::MAX),
        "larger than the device's memory",
    );
}
