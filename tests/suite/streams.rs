//! Batches cross from the loader's stream to the consumer's. On CUDA a race there gives wrong
//! voxels and no error, so this must pass on a GPU after any change to the hand-over.

use std::thread;

use burn::tensor::Tensor;
use voxfeed::{Values, prelude::*};

use crate::support::*;

const BATCHES: u64 = 1000;
const BATCH_SIZE: u64 = 2;

#[test]
fn a_thousand_batches_through_a_tiny_cache_equal_a_synchronous_run() {
    // On a GPU, kernels must run long enough for a consumer to overtake them.
    let length = if device().cuda_index().is_some() { 64 } else { 16 };
    let volume = Known::noise([200; 3], 1).volume;
    let crop = move |index: u64| {
        let mut rng = rng(index);
        let origin = [(); 3].map(|()| rng.random_range(0.0..200.0));
        Crop::oriented(&volume, origin, random_axes(&mut rng), [length; 3])
    };

    let mut sampler = sampler(ROOMY_CACHE);
    let synchronous = |batch: u64| {
        let crops: Vec<Crop> =
            (batch * BATCH_SIZE..).take(BATCH_SIZE as usize).map(&crop).collect();
        sampler.sample(&crops, Values::Float).unwrap().to_vec::<f32>().unwrap()
    };
    let expected: Vec<Vec<f32>> = (0..BATCHES).map(synchronous).collect();

    let crops =
        dataset(BATCHES * BATCH_SIZE, move |index, _| Ok(Sample::new(()).image("ct", crop(index))));
    let loader = DataLoader::builder(crops)
        .batch_size(BATCH_SIZE as usize)
        .prefetch(6)
        .device_cache_bytes(2 * TINY_CACHE);
    let loader = loader.build(&burn_device()).unwrap();
    let batches = loader.iter();
    // Nothing is read back until the end, so the loader reuses buffers while this stream is busy.
    let consume = || -> Vec<Tensor<5>> {
        let negate = |batch: voxfeed::Result<Batch>| {
            let negated = batch.unwrap().tensor("ct").unwrap().neg();
            negated.device().flush().unwrap();
            negated
        };
        batches.map(negate).collect()
    };
    let received = thread::scope(|scope| {
        let read_back = |tensor: Tensor<5>| tensor.neg().into_data().try_into_vec::<f32>().unwrap();
        scope
            .spawn(move || consume().into_iter().map(read_back).collect::<Vec<_>>())
            .join()
            .unwrap()
    });

    assert_eq!(received.len(), expected.len());
    let wrong =
        received.iter().zip(&expected).filter(|(received, expected)| received != expected).count();
    assert_eq!(wrong, 0, "of {BATCHES} batches");
}
