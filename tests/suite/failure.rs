//! Samples that fail, servers that stall, and iterators that are dropped.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
        mpsc,
    },
    thread,
    time::Duration,
};

use voxfeed::prelude::*;

use crate::support::*;

/// Far below the deadline of a fetch, and far above any honest delay.
const PATIENCE: Duration = Duration::from_secs(15);

/// Ten samples, of which 1, 4, 5, 6, 7 and 8 fail, each in a way of its own.
fn flawed() -> (RawZarr, impl Dataset<Data = u64>) {
    let zarr = RawZarr::new([1, 1, 2560], [1, 1, 256], 0);
    (0..10).for_each(|x| zarr.put(&format!("0.0.{x}"), &vec![x; if x == 4 { 3 } else { 256 }]));
    let volume = zarr.open();
    let dataset = dataset(10, move |index, _| {
        let crop = match index {
            1 => return Err("no such annotation".into()),
            5 => Crop::aligned(&volume, [0; 3], [1, 1, 2]),
            6 => panic!("out of range"),
            7 => Crop::points(&volume, [[f64::NAN; 3]]),
            8 => return Err("no such file".into()),
            _ => Crop::aligned(&volume, [0, 0, 256 * index as i64], [1; 3]),
        };
        Ok(Sample::new(index).image("x", crop))
    });
    (zarr, dataset)
}

#[test]
fn a_chunk_that_cannot_be_read_is_blamed_on_its_sample() {
    let (_zarr, dataset) = flawed();
    let pair = voxfeed::datasets::Subset::of(dataset, [2, 3, 4, 9]).unwrap();
    let loader = DataLoader::builder(pair).batch_size(4).build(&burn_device()).unwrap();
    let error = loader.iter().next().unwrap().unwrap_err();
    assert!(matches!(error, voxfeed::Error::Sample { index: 2, .. }), "{error}");
    assert!(error.to_string().contains("cannot read chunk 0.0.4"), "{error}");
}

#[test]
fn failed_samples_are_skipped_and_counted_up_to_the_limit() {
    let (_zarr, dataset) = flawed();
    let builder = DataLoader::builder(dataset).batch_size(3).skip_failures(7);
    let loader = builder.build(&burn_device()).unwrap();
    let values = |batch: voxfeed::Result<Batch<u64>>| {
        let batch = batch.unwrap();
        assert_eq!(batch.data(), batch.indices());
        floats::<5>(batch.tensor("x").unwrap())
    };
    assert_eq!(
        loader.iter().map(values).collect::<Vec<_>>(),
        [vec![0.0, 2.0], vec![3.0], vec![9.0]]
    );
    let statistics = loader.statistics();
    assert_eq!((statistics.batches, statistics.samples, statistics.skipped), (3, 4, 6));

    let mut second = loader.iter();
    assert_eq!(values(second.next().unwrap()), [0.0, 2.0]);
    assert_fails_with(second.next().unwrap(), "sample 5: it has");
}

#[test]
fn the_odd_sample_takes_the_blame_though_it_comes_first() {
    let (_zarr, dataset) = flawed();
    let odd_first = voxfeed::datasets::Subset::of(dataset, [5, 2, 3]).unwrap();
    let loader = DataLoader::builder(odd_first).batch_size(3).build(&burn_device()).unwrap();
    assert_fails_with(
        loader.iter().next().unwrap(),
        "sample 0: it has [Image `x` of [1, 1, 1, 2]]",
    );
}

#[test]
fn a_silent_server_holds_up_neither_the_next_epoch_nor_the_drop() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/scan.zarr", listener.local_addr().unwrap());
    let (stall, stalled) = mpsc::channel();
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let request: String = lines.take_while(|line| !line.is_empty()).collect();
            let (status, body) = match request {
                _ if request.contains("/0.0 ") => {
                    let _ = stall.send(client);
                    continue;
                }
                _ if request.contains("/.zarray ") => ("200 OK", ZARRAY),
                _ => ("404 Not Found", ""),
            };
            let length = body.len();
            let _ = write!(
                client,
                "HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n{body}"
            );
        }
    });
    let volumes = [Volume::open(url).unwrap(), Volume::from_vec(&[1, 1], vec![7u8]).unwrap()];
    let is_local = Arc::new(AtomicBool::new(false));
    let choice = Arc::clone(&is_local);
    let dataset = dataset(3, move |_, _| {
        let volume = &volumes[usize::from(choice.load(Ordering::SeqCst))];
        Ok(Sample::new(()).image("ct", Crop::aligned(volume, [0; 2], [1; 2])))
    });
    let loader = DataLoader::builder(dataset).prefetch(1).build(&burn_device()).unwrap();
    let epoch = loader.iter();
    let _connection = stalled.recv_timeout(PATIENCE).unwrap();

    let (done, dropped) = mpsc::channel();
    thread::spawn(move || {
        drop(epoch);
        is_local.store(true, Ordering::SeqCst);
        let delivered = loader.iter().flatten().count();
        is_local.store(false, Ordering::SeqCst);
        let (planned, epoch) = (loader.statistics().planning, loader.iter());
        assert!(eventually(|| loader.statistics().planning > planned));
        drop((epoch, loader));
        done.send(delivered)
    });
    assert_eq!(dropped.recv_timeout(PATIENCE), Ok(3));
}

const ZARRAY: &str = r#"{"zarr_format": 2, "shape": [4, 4], "chunks": [4, 4], "dtype": "|u1",
    "fill_value": 0, "order": "C", "compressor": null, "filters": null}"#;

#[test]
fn a_dropped_iterator_lets_go_of_its_batches() {
    let (volume, token) = (Known::noise([8; 3], 1).volume, Arc::new(()));
    let handed_out = Arc::downgrade(&token);
    let dataset = dataset(1000, move |_, _| {
        Ok(Sample::new(Arc::clone(&token)).image("ct", Crop::aligned(&volume, [0; 3], [8; 3])))
    });
    let loader = DataLoader::builder(dataset).prefetch(20).build(&burn_device()).unwrap();
    for taken in [0, 1, 30] {
        assert_eq!(loader.iter().take(taken).flatten().count(), taken);
        assert!(eventually(|| handed_out.strong_count() == 1));
    }
}

#[test]
fn prefetching_stops_at_its_budget_in_bytes() {
    let volume = Known::noise([16; 3], 1).volume;
    // The third sample is larger than the whole budget, of which the others take a third each.
    let dataset = dataset(30, move |index, _| {
        Ok(Sample::new(()).image(
            "ct",
            Crop::aligned(&volume, [0; 3], [if index == 2 { 64 } else { 16 }, 16, 16]),
        ))
    });
    let builder = DataLoader::builder(dataset).prefetch(20).prefetch_bytes(3 * 4 * 16 * 16 * 16);
    let loader = builder.build(&burn_device()).unwrap();
    let mut epoch = loader.iter();
    for (take, sampled) in [(0, 2), (2, 3), (1, 6), (1, 7)] {
        assert_eq!(epoch.by_ref().take(take).flatten().count(), take);
        let launches = || loader.statistics().sampler.launches;
        assert!(eventually(|| launches() >= sampled));
        thread::sleep(Duration::from_millis(30));
        assert_eq!(launches(), sampled);
    }
    assert_eq!(epoch.flatten().count(), 26);
}
