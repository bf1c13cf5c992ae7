//! The sampler, from the request to a finished image on the device: planning, the page table's
//! upload, the launch and the wait. `VOXFEED_TEST_DEVICE` names the device.
//!
//! benches/peers/grid_sample.py does the same in PyTorch.

#![allow(missing_docs, reason = "criterion's macros add a public function")]

use std::{array::from_fn, time::Duration};

use criterion::{BatchSize, Criterion, Throughput, criterion_group, criterion_main};
use rand::Rng;
use voxfeed_benches::{Settings, turned};
use voxfeed_io::Volume;
use voxfeed_ops::{
    Crop, Seed,
    sampler::{Sampler, Values},
};

type Axes = [[f64; 3]; 3];

/// Eight crops of `length`³, one in the middle of each octant of a volume four times as long.
fn crops(volume: &Volume, length: usize, axes: Axes) -> [Crop; 8] {
    from_fn(|octant| {
        let centre = |dim: usize| ((1 + 2 * (octant >> dim & 1)) * length + 5) as f64;
        let to_centre =
            |dim: usize| axes.iter().map(|axis| axis[dim] * (length / 2) as f64).sum::<f64>();
        Crop::oriented(volume, from_fn(|dim| centre(dim) - to_centre(dim)), axes, [length; 3])
    })
}

fn sampler(criterion: &mut Criterion) {
    let Settings { device, is_tiny, .. } = Settings::read().unwrap();
    let length: usize = if is_tiny { 8 } else { 128 };
    let mut voxels = vec![0u8; (4 * length).pow(3)];
    Seed::new(0).rng().fill_bytes(&mut voxels);
    let new_volume = || Volume::from_vec(&[4 * length; 3], voxels.clone()).unwrap();
    let volume = new_volume();
    let mut sampler = Sampler::new(&device).unwrap();

    let mut group = criterion.benchmark_group(format!("sampler/{device}"));
    group.warm_up_time(Duration::from_secs(1)).measurement_time(Duration::from_secs(2));
    for (name, degrees) in [("box", 0.0), ("turned 10", 10.0), ("turned 45", 45.0)] {
        let crops = crops(&volume, length, turned(degrees));
        sampler.sample(&crops, Values::Float).unwrap();
        for batch in [1, 8] {
            group.throughput(Throughput::Elements((batch * length.pow(3)) as u64));
            let mut requests = crops.chunks(batch).cycle();
            group.bench_function(format!("resident/{name}/{batch}"), |bencher| {
                bencher.iter(|| sampler.sample(requests.next().unwrap(), Values::Float).unwrap());
            });
        }
    }

    // No brick of a new volume is resident, so these come from host memory through the pinned ring.
    group.sample_size(10).bench_function("from the host/turned 10/8", |bencher| {
        let request = || crops(&new_volume(), length, turned(10.0));
        bencher.iter_batched_ref(
            request,
            |crops| sampler.sample(crops, Values::Float).unwrap(),
            BatchSize::PerIteration,
        );
    });
    group.finish();
}

criterion_group!(benches, sampler);
criterion_main!(benches);
