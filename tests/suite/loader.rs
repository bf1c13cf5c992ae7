//! The loader: order, seeds, bounds, errors, shutdown, and the hand-over to Burn.

use std::{
    sync::{
        Arc, Condvar, Mutex,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use burn::tensor::Tensor;
use voxfeed::prelude::*;

use crate::support::*;

/// A sample whose one voxel, and whose data, is its index.
fn numbered(len: u64) -> impl Fn(u64) -> Sample<u64> + Send + Sync {
    let volume = Volume::from_vec(&[1, len as usize], (0..len as u32).collect()).unwrap();
    move |index| {
        Sample::new(index).image("number", Crop::aligned(&volume, [0, index as i64], [1, 1]))
    }
}

fn numbers(batch: &Batch<u64>) -> Vec<u64> {
    let numbers: Vec<u64> = floats::<4>(batch.tensor("number").unwrap())
        .into_iter()
        .map(|number| number as u64)
        .collect();
    assert_eq!((batch.indices(), batch.data()), (&numbers[..], &numbers[..]));
    numbers
}

#[test]
fn batches_come_in_order_though_a_later_one_is_ready_first() {
    let (sample, last_was_described) = (numbered(7), (Mutex::new(false), Condvar::new()));
    let dataset = dataset(7, move |index, _| {
        let (done, changed) = &last_was_described;
        if index == 0 {
            let (done, _) = changed
                .wait_timeout_while(done.lock().unwrap(), Duration::from_secs(60), |done| !*done)
                .unwrap();
            assert!(*done, "batches are described side by side");
        } else if index == 6 {
            *done.lock().unwrap() = true;
            changed.notify_all();
        }
        Ok(sample(index))
    });
    let loader =
        DataLoader::builder(dataset).batch_size(3).workers(3).build(&burn_device()).unwrap();
    let batches = loader.iter();
    assert_eq!(batches.batches_left(), 3);
    let batches: Vec<_> = batches.map(|batch| numbers(&batch.unwrap())).collect();
    assert_eq!(batches, [vec![0, 1, 2], vec![3, 4, 5], vec![6]]);
}

#[test]
fn each_shuffled_epoch_has_every_sample_in_an_order_of_its_own() {
    let sample = numbered(50);
    let loader = DataLoader::builder(dataset(50, move |index, _| Ok(sample(index))))
        .batch_size(8)
        .shuffle(true);
    let loader = loader.build(&burn_device()).unwrap();
    // Two epochs at once must not block each other.
    let pairs = loader
        .iter()
        .zip(loader.iter())
        .flat_map(|(a, b)| numbers(&a.unwrap()).into_iter().zip(numbers(&b.unwrap())));
    let (first, second): (Vec<_>, Vec<_>) = pairs.unzip();
    assert_ne!(first, second);
    for mut epoch in [first, second] {
        epoch.sort_unstable();
        assert!(epoch.into_iter().eq(0..50));
    }
}

#[test]
fn the_seed_alone_decides_the_voxels() {
    let volume = Known::noise([100; 3], 1).volume;
    let epochs = |seed, batch_size, workers, prefetch, cache_bytes| {
        let volume = volume.clone();
        let crops = dataset(24, move |_, rng| {
            let origin = [(); 3].map(|()| rng.random_range(0.0..100.0));
            Ok(Sample::new(())
                .image("ct", Crop::oriented(&volume, origin, random_axes(rng), [20; 3])))
        });
        let pipeline = Pipeline::new()
            .then(Normalize::z_score())
            .then(GaussianNoise::new(0.0..1.0))
            .then(Flip::new([Axis::X]).p(0.5));
        let loader = DataLoader::builder(crops)
            .seed(seed)
            .pipeline(pipeline)
            .batch_size(batch_size)
            .workers(workers);
        let loader = loader
            .prefetch(prefetch)
            .device_cache_bytes(cache_bytes)
            .build(&burn_device())
            .unwrap();
        [(); 2].map(|()| {
            loader
                .iter()
                .flat_map(|batch| floats::<5>(batch.unwrap().tensor("ct").unwrap()))
                .collect::<Vec<_>>()
        })
    };
    let first = epochs(7, 4, 1, 1, ROOMY_CACHE);
    assert!(first == epochs(7, 5, 5, 9, TINY_CACHE));
    assert!(first[0] != first[1]);
    assert!(first[0] != epochs(8, 4, 1, 1, ROOMY_CACHE)[0]);
}

#[test]
fn prefetching_is_bounded() {
    let (sample, described) = (numbered(1000), Arc::new(AtomicU64::new(0)));
    let counter = Arc::clone(&described);
    let dataset = dataset(1000, move |index, _| {
        counter.fetch_add(1, Ordering::SeqCst);
        Ok(sample(index))
    });
    let loader =
        DataLoader::builder(dataset).batch_size(2).prefetch(3).build(&burn_device()).unwrap();
    for (taken, batch) in (1..).zip(loader.iter().take(50)) {
        numbers(&batch.unwrap());
        assert!(described.load(Ordering::SeqCst) <= 2 * (taken + 3));
    }
}

#[test]
fn a_failure_reaches_the_consumer_in_place_of_its_batch() {
    let zarr = RawZarr::new([1, 1, 1], [1, 1, 1], 0);
    zarr.put("0.0.0", b"");
    let (sample, short) = (numbered(9), zarr.open());
    let dataset = dataset(9, move |index, _| match index {
        1 => Err("no such annotation".into()),
        3 => panic!("out of range"),
        5 | 6 => Ok(sample(index).label("short", Crop::aligned(&short, [0; 3], [1; 3]))),
        7 => Ok(sample(index).image("number", Crop::aligned(&short, [0; 3], [1; 3]))),
        _ => Ok(sample(index)),
    });
    let loader = DataLoader::builder(dataset).prefetch(9).build(&burn_device()).unwrap();
    for (index, batch) in (0..9).zip(loader.iter().collect::<Vec<_>>()) {
        match index {
            1 => assert_fails_with(batch, "sample 1: no such annotation"),
            3 => assert_fails_with(batch, "sample 3: panicked: out of range"),
            5 | 6 => assert_fails_with(batch, "cannot read chunk 0.0.0"),
            7 => assert_fails_with(batch, "two arrays called `number`"),
            _ => assert_eq!(numbers(&batch.unwrap()), [index]),
        }
    }
}

#[test]
fn the_samples_of_a_batch_must_name_the_same_arrays() {
    let sample = numbered(4);
    let dataset = dataset(4, move |index, _| {
        Ok(if index % 3 == 0 { sample(index) } else { Sample::new(index) })
    });
    let loader = DataLoader::builder(dataset).batch_size(2).build(&burn_device()).unwrap();
    let mut batches = loader.iter();
    assert_fails_with(
        batches.next().unwrap(),
        "sample 1: it has [], but its batch has [Image `number`",
    );
    assert_fails_with(
        batches.next().unwrap(),
        "sample 3: it has [Image `number` of [1, 1, 1]], but",
    );
}

#[test]
#[cfg(target_os = "linux")]
fn dropping_the_loader_ends_its_threads() {
    use std::{collections::HashSet, fs};

    use voxfeed_loader::{Engine, Feed, Loader, Options};

    let threads = Arc::new(Mutex::new(HashSet::new()));
    let note_thread = {
        let threads = Arc::clone(&threads);
        move || threads.lock().unwrap().insert(fs::canonicalize("/proc/thread-self").unwrap())
    };
    let (sample, note_worker) = (numbered(1000), note_thread.clone());
    let dataset = dataset(1000, move |index, _| {
        note_worker();
        Ok(sample(index))
    });
    let engine = Arc::new(Engine::new(&device(), &Options::default()).unwrap());
    let feed = Feed::of_crops(dataset, engine, Pipeline::new(), move |_| Ok(note_thread()));
    let loader = Loader::new(feed.unwrap(), Options::default()).unwrap();
    assert_eq!(loader.iter().take(20).flatten().count(), 20);
    assert!(threads.lock().unwrap().iter().filter(|thread| thread.exists()).count() >= 2);

    drop(loader);
    let threads = Arc::into_inner(threads)
        .expect("the dataset and the finishing step are gone")
        .into_inner()
        .unwrap();
    // A joined thread lingers in /proc for a moment.
    assert!(eventually(|| !threads.iter().any(|thread| thread.exists())));
}

#[test]
fn images_and_labels_become_tensors_that_train() {
    let known = Known::noise([9; 3], 2);
    let crop = Crop::aligned(&known.volume, [0; 3], [9; 3]);
    let dataset = dataset(1, move |_, _| {
        Ok(Sample::new(()).image("ct", crop.clone()).label("ids", crop.clone()))
    });
    let device = burn_device().autodiff();
    let batch =
        DataLoader::builder(dataset).build(&device).unwrap().iter().next().unwrap().unwrap();
    let expected: Vec<f32> = known.voxels.iter().copied().map(f32::from).collect();

    let ct: Tensor<5> = batch.tensor("ct").unwrap();
    assert_eq!((ct.dims(), ct.device(), ct.is_autodiff()), ([1, 1, 9, 9, 9], device.clone(), true));
    let weights = Tensor::<5>::ones(ct.dims(), &device).require_grad();
    let gradients = (weights.clone() * ct).sum().backward();
    assert_eq!(floats(weights.grad(&gradients).unwrap()), expected);
    assert_eq!(floats(batch.labels::<5>("ids").unwrap().float()), expected);

    // Work in place on one tensor leaves the batch as it was.
    assert_eq!(floats(batch.tensor::<5>("ct").unwrap().inner() * 0.0), [0.0; 729]);
    assert_eq!(floats(batch.tensor::<5>("ct").unwrap()), expected);

    assert_fails_with(batch.tensor::<5>("CT"), r#"only ["ct", "ids"]"#);
    assert_fails_with(batch.tensor::<4>("ct"), "not a tensor of rank 4");
    assert_fails_with(batch.tensor::<5>("ids"), "role Label");
}

#[test]
fn an_empty_dataset_has_no_batch_and_bad_settings_are_refused() {
    let builder = || DataLoader::builder(dataset(0, |_, _| Ok(Sample::new(())))).shuffle(true);
    assert_eq!(builder().build(&burn_device()).unwrap().iter().count(), 0);
    assert_fails_with(builder().batch_size(0).build(&burn_device()), "batch_size");
    assert_fails_with(builder().prefetch(0).build(&burn_device()), "prefetch");
    assert_fails_with(builder().workers(0).build(&burn_device()), "workers");
    assert_fails_with(builder().device_cache_bytes(1).build(&burn_device()), "512 KiB");
    assert_fails_with(
        builder().pipeline(Pipeline::new().then(GaussianNoise::new(-1.0))).build(&burn_device()),
        "std",
    );
}
