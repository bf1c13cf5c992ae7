//! The loader as Burn and async code see it.

use std::sync::Arc;

use burn::{
    data::{
        dataloader::{DataLoader as BurnLoader, batcher::Batcher, split::split_dataloader},
        dataset::InMemDataset,
    },
    tensor::{DType, Device, FloatDType, Int, Tensor},
};
use futures::StreamExt;
use half::{bf16, f16};
use voxfeed::{Shard, Tail, prelude::*};

use crate::support::*;

fn shuffled(len: u64) -> DataLoader<Batch> {
    let builder = DataLoader::builder(dataset(len, |_, _| Ok(Sample::new(()))));
    builder
        .shuffle(true)
        .batch_size(4)
        .device_cache_bytes(TINY_CACHE)
        .build(&burn_device())
        .unwrap()
}

fn indices(loader: &dyn BurnLoader<Batch>) -> Vec<u64> {
    loader.iter().flat_map(|batch| batch.unwrap().indices().to_vec()).collect()
}

#[test]
fn slices_for_several_devices_share_each_epoch() {
    let whole = shuffled(23);
    let parts =
        split_dataloader(Arc::new(shuffled(23)), &[burn_device(), Device::flex(), burn_device()]);
    assert_eq!(parts.iter().map(|part| part.num_items()).collect::<Vec<_>>(), [7, 7, 9]);
    for _ in 0..3 {
        let together: Vec<_> = parts.iter().flat_map(|part| indices(&**part)).collect();
        assert_eq!(together, indices(&whole));
    }
    assert_eq!(indices(&*parts[2].slice(1, 99)), indices(&whole)[15..]);
}

#[test]
fn slices_of_a_dropped_or_padded_tail_have_as_many_whole_batches() {
    for (tail, batches) in [(Tail::Drop, 12), (Tail::Pad, 14)] {
        let builder = DataLoader::builder(dataset(102, |_, _| Ok(Sample::new(())))).batch_size(2);
        let loader =
            builder.tail(tail).device_cache_bytes(TINY_CACHE).build(&burn_device()).unwrap();
        let mut real = Vec::new();
        for part in split_dataloader(Arc::new(loader), &[(); 4].map(|()| burn_device())) {
            let own = Vec::from_iter(part.iter().map(Result::unwrap));
            assert!(
                own.len() == batches && own.iter().all(|batch| batch.indices().len() == 2),
                "{tail:?}: {}",
                own.len()
            );
            real.extend(
                own.iter().flat_map(|batch| batch.indices()[..2 - batch.padding()].to_vec()),
            );
        }
        assert!(
            real.is_sorted_by(|a, b| a < b)
                && real.len() == if tail == Tail::Drop { 96 } else { 102 }
        );
    }
}

#[test]
fn a_moved_loader_reports_progress_and_keeps_the_state() {
    let volume = Known::noise([4; 3], 1).volume;
    let crops = RandomCrops::new([Case::new("ct", volume)], [2; 3], 10).unwrap();
    let loader = DataLoader::builder(crops).batch_size(4).build(&Device::flex()).unwrap();
    let moved = loader.to_device(&burn_device());
    let mut epoch = moved.iter();
    let ct: Tensor<5> = epoch.next().unwrap().unwrap().tensor("ct").unwrap();
    assert_eq!(ct.device(), burn_device());
    assert_eq!((epoch.progress().items_processed, epoch.progress().items_total), (4, 10));
    assert_eq!((loader.state().cursor(), loader.statistics().samples), (4, 4));
}

struct Stack;

impl Batcher<i32, Tensor<1, Int>> for Stack {
    fn batch(&self, items: Vec<i32>, device: &Device) -> Tensor<1, Int> {
        assert!(!items.contains(&-1), "a negative item");
        Tensor::from_data(&items[..], device)
    }
}

#[test]
fn a_plain_burn_dataset_is_ordered_sharded_and_resumed() {
    let builder = |items: Vec<i32>| {
        DataLoader::of_burn(InMemDataset::new(items), Stack).batch_size(3).workers(3)
    };
    let second = || builder((100..120).collect()).shard(Shard::new(1, 2).unwrap());
    let items = |batch: voxfeed::Result<Tensor<1, Int>>| floats(batch.unwrap().float());
    let loader = second().build(&burn_device()).unwrap();
    assert_eq!(items(loader.iter().next().unwrap()), [103.0, 104.0, 105.0]);
    let resumed = second().resume(loader.state()).build(&burn_device()).unwrap();
    assert_eq!(
        resumed.iter().map(items).collect::<Vec<_>>(),
        [[109.0, 110.0, 111.0], [115.0, 116.0, 117.0]]
    );

    let loader = builder(vec![0, -1]).build(&burn_device()).unwrap();
    assert_fails_with(loader.iter().next().unwrap(), "samples [0, 1]: panicked: a negative item");
    assert_fails_with(second().tail(Tail::Pad).build(&burn_device()), "padding");
}

#[test]
fn a_stream_yields_what_an_iterator_does_and_may_end_inside_a_runtime() {
    let expected = indices(&shuffled(23));
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let batches = shuffled(23).stream().map(|batch| batch.unwrap().indices().to_vec());
    assert_eq!(runtime.block_on(runtime.spawn(batches.concat())).unwrap(), expected);
}

#[test]
fn images_come_rounded_to_half_precision_and_labels_stay_whole() {
    let image = Known::new([1, 3, 5], |[_, y, x]| 1000.1 * y as f32 - x as f32 / 3.0);
    let ids = Known::new([1, 3, 5], |[_, y, x]| (70_001 * y + x) as i32);
    let case = Case::new("ct", image.volume.clone()).label("ids", ids.volume.clone()).unwrap();
    let load = |precision| {
        let grid = Grid::new(case.clone(), [1, 3, 5], [0; 3]).unwrap();
        DataLoader::builder(grid).precision(precision).build(&burn_device())?.iter().next().unwrap()
    };
    type Round = fn(f32) -> f32;
    let roundings: [(_, _, Round); 2] = [
        (FloatDType::F16, DType::F16, |x| f16::from_f32(x).into()),
        (FloatDType::BF16, DType::BF16, |x| bf16::from_f32(x).into()),
    ];
    for (precision, dtype, round) in roundings {
        let batch = load(precision).unwrap();
        let ct: Tensor<5> = batch.tensor("ct").unwrap();
        assert_eq!(ct.dtype(), dtype);
        assert_eq!(
            floats(ct.cast(DType::F32)),
            image.voxels.iter().copied().map(round).collect::<Vec<_>>()
        );
        let labels = batch.labels::<5>("ids").unwrap().into_data();
        assert_eq!(labels.try_into_vec::<i32>().unwrap(), ids.voxels);
    }
    assert_fails_with(load(FloatDType::F64), "not F64");
}
