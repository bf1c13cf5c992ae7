//! Saved states and ranks, through the whole loader.

use std::{collections::BTreeMap, fs};

use tempfile::TempDir;
use voxfeed::{DataLoaderBuilder, Shard, State, Tail, prelude::*};

use crate::support::*;

type Builder = DataLoaderBuilder<Batch<Place>>;
/// A sample's index, and the bits of its voxels.
type Seen = (u64, Vec<u32>);

fn crops(volume: &Volume, shape: [usize; 3], len: u64) -> Builder {
    let crops = RandomCrops::new([Case::new("ct", volume.clone())], shape, len).unwrap();
    let pipeline = Pipeline::new().then(GaussianNoise::new(0.0..9.0));
    DataLoader::builder(crops)
        .pipeline(pipeline)
        .seed(3)
        .shuffle(true)
        .device_cache_bytes(TINY_CACHE)
}

fn build(builder: Builder) -> DataLoader<Batch<Place>> {
    builder.build(&burn_device()).unwrap()
}

fn seen(batch: voxfeed::Result<Batch<Place>>) -> Vec<Seen> {
    let batch = batch.unwrap();
    let bits: Vec<_> =
        floats::<5>(batch.tensor("ct").unwrap()).iter().map(|x| x.to_bits()).collect();
    let samples = bits.chunks(bits.len() / batch.indices().len()).map(Vec::from);
    batch.indices().iter().copied().zip(samples).collect()
}

#[test]
fn any_chain_of_resumes_on_any_ranks_equals_one_run() {
    let (volume, file) = (Known::noise([40; 3], 1).volume, TempDir::new().unwrap());
    let path = file.path().join("state.json");
    for case in 0..12 {
        let mut rng = rng(case);
        let len = rng.random_range(1..40);
        let builder = || crops(&volume, [3; 3], len);
        let whole = build(builder().batch_size(7));
        let expected: Vec<_> = (0..2).flat_map(|_| whole.iter().flat_map(seen)).collect();

        let (mut state, mut actual) = (None::<State>, Vec::new());
        while state.as_ref().is_none_or(|state| state.epoch() < 2) {
            let (world, batch, rounds) =
                (rng.random_range(1..4), rng.random_range(1..6), rng.random_range(0..5));
            let (mut batches, mut states) = (BTreeMap::new(), Vec::new());
            for rank in 0..world {
                let own = builder().shard(Shard::new(rank, world).unwrap()).batch_size(batch);
                let loader = build(own.workers(rng.random_range(1..4)).resume(state.clone()));
                batches.extend((0..rounds).map(|round| (round, rank)).zip(loader.iter().map(seen)));
                states.push(loader.state());
            }
            assert!(states.iter().all(|state| *state == states[0]), "case {case}: {states:?}");
            actual.extend(batches.into_values().flatten());
            states[0].save(&path).unwrap();
            state = Some(State::load(&path).unwrap());
        }
        assert!(actual == expected, "case {case}");
    }
}

#[test]
fn a_tail_is_dropped_padded_or_uneven() {
    let volume = Known::noise([9; 3], 1).volume;
    let batches = |tail, rank| {
        let builder = crops(&volume, [1; 3], 9).shuffle(false).batch_size(2).tail(tail);
        let loader = build(builder.shard(Shard::new(rank, 3).unwrap()));
        let batches = loader.iter().map(Result::unwrap);
        let batches: Vec<_> = batches.map(|it| (it.indices().to_vec(), it.padding())).collect();
        assert_eq!((loader.state().epoch(), loader.state().cursor()), (1, 0));
        batches
    };
    assert_eq!(batches(Tail::Drop, 0), [(vec![0, 1], 0)]);
    assert_eq!(batches(Tail::Uneven, 1), [(vec![2, 3], 0), (vec![8], 0)]);
    assert_eq!(batches(Tail::Uneven, 2), [(vec![4, 5], 0)]);
    assert_eq!(batches(Tail::Pad, 1), [(vec![2, 3], 0), (vec![8, 0], 1)]);
    assert_eq!(batches(Tail::Pad, 2), [(vec![4, 5], 0), (vec![1, 2], 2)]);
}

#[test]
fn a_state_from_another_run_is_refused_with_the_difference() {
    let [volume, copy, other] = [1, 1, 2].map(|seed| Known::noise([20; 3], seed).volume);
    let state = build(crops(&volume, [4; 3], 10)).state();
    let resume = |builder: Builder| builder.resume(state.clone()).build(&burn_device());
    assert!(resume(crops(&copy, [4; 3], 10)).is_ok());
    assert_fails_with(resume(crops(&other, [4; 3], 10)), "another dataset: its voxels differ");
    assert_fails_with(resume(crops(&volume, [5; 3], 10)), "another dataset");
    assert_fails_with(resume(crops(&volume, [4; 3], 11)), "of 10 samples and not 11");
    assert_fails_with(resume(crops(&volume, [4; 3], 10).seed(4)), "seed 3, not 4");
    assert_fails_with(resume(crops(&volume, [4; 3], 10).shuffle(false)), "shuffle = true");
    let milder = Pipeline::new().then(GaussianNoise::new(0.0..8.0));
    assert_fails_with(resume(crops(&volume, [4; 3], 10).pipeline(milder)), "another recipe");
}

/// Users keep such files. Neither it nor what it resumes to may change.
const VERSION_1: &str = r#"{"version":1,"epoch":7,"cursor":999999999998,"run":{"seed":3,
"shuffle":true,"samples":1000000000000,"dataset":"9160d4483f0c8d68","voxels":"d37a62d52352514c",
"recipe":"[[step]]\nop = \"gaussian_noise\"\nstd = { uniform = [0.0, 9.0] }\n"}}"#;

#[test]
fn a_state_of_version_1_resumes_deep_in_a_trillion_samples() {
    let volume = Known::new([20; 3], |[z, y, x]| (z * 400 + y * 20 + x) as u16).volume;
    let folder = TempDir::new().unwrap();
    let load = |text: &str| {
        fs::write(folder.path().join("state"), text).unwrap();
        State::load(folder.path().join("state"))
    };
    let loader = build(
        crops(&volume, [4; 3], 1_000_000_000_000).batch_size(3).resume(load(VERSION_1).unwrap()),
    );
    let batches: Vec<_> = loader.iter().map(Result::unwrap).collect();
    assert_eq!((batches.len(), loader.next_epoch()), (1, 8));
    assert_eq!(
        (batches[0].indices(), batches[0].data()[0].origin),
        (&[864_676_237_077, 629_097_269_477][..], [14, 4, 8])
    );

    assert_fails_with(load(&VERSION_1.replace("\"version\":1", "\"version\":2")), "has version 2");
    assert_fails_with(load(&VERSION_1[..40]), "cannot read it as a loader's state");
}

/// What states hold of `Pipeline::nnunet()` from before it drew for each channel.
const OLD_NNUNET: &str = r#"step = [
{ op = "affine", rotation = { uniform = [-30.0, 30.0] }, border = "constant", labels = "coverage", p = 0.2 },
{ op = "affine", scale = { uniform = [0.714, 1.429] }, border = "constant", labels = "coverage", p = 0.2 },
{ op = "gaussian_noise", std = { uniform = [0.0, 0.1] }, p = 0.1 },
{ op = "gaussian_blur", sigma = [{ uniform = [0.5, 1.0] }, { uniform = [0.5, 1.0] }, { uniform = [0.5, 1.0] }], p = 0.1 },
{ op = "brightness_multiply", factor = { uniform = [0.75, 1.25] }, p = 0.15 },
{ op = "contrast", factor = { uniform = [0.75, 1.25] }, p = 0.15 },
{ op = "low_resolution", scale = { uniform = [0.5, 1.0] }, p = 0.125 },
{ op = "gamma", gamma = { log_uniform = [0.7, 1.5] }, invert = true, retain_stats = true, p = 0.1 },
{ op = "gamma", gamma = { log_uniform = [0.7, 1.5] }, retain_stats = true, p = 0.3 },
{ op = "flip", axes = ["z"], p = 0.5 },
{ op = "flip", axes = ["y"], p = 0.5 },
{ op = "flip", axes = ["x"], p = 0.5 },
]"#;

#[test]
fn a_run_that_began_with_the_old_nnunet_recipe_ends_with_it() {
    let voxels = Known::noise([24, 12, 12], 1).voxels;
    let volume = Volume::from_vec_with_channels(&[2, 12, 12, 12], voxels).unwrap();
    let extensions: [fn(Pipeline) -> Pipeline; 2] =
        [|it| it, |it| it.then(BrightnessAdd::new(1.0))];
    for extend in extensions {
        let builder =
            |pipeline| crops(&volume, [5; 3], 24).batch_size(4).pipeline(extend(pipeline));
        let old = || build(builder(Pipeline::from_toml(OLD_NNUNET).unwrap()));
        let expected: Vec<_> = old().iter().flat_map(seen).collect();
        assert!(build(builder(Pipeline::nnunet())).iter().flat_map(seen).ne(expected.clone()));

        let (mut loader, mut actual) = (old(), Vec::new());
        for _ in 0..3 {
            actual.extend(loader.iter().take(2).flat_map(seen));
            loader = build(builder(Pipeline::nnunet()).resume(loader.state()));
        }
        assert!(actual == expected);

        let other = builder(Pipeline::nnunet().then(Invert::new())).resume(loader.state());
        assert_fails_with(other.build(&burn_device()), "another recipe");
    }
}

#[test]
fn a_batch_that_failed_is_not_consumed() {
    let fails =
        dataset(6, |index, _| if index == 3 { Err("bad".into()) } else { Ok(Sample::new(())) });
    let loader = DataLoader::builder(fails).batch_size(2).build(&burn_device()).unwrap();
    assert_eq!(loader.iter().map_while(Result::ok).count(), 1);
    assert_eq!((loader.state().epoch(), loader.state().cursor()), (0, 2));
}
