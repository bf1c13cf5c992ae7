//! Each test starts itself again as several ranks. On the CPU that needs the feature `mpi`.

use std::{env, process::Command, thread, time::Duration};

use burn::{
    nn::{BatchNormConfig, LinearConfig},
    prelude::*,
    tensor::DType,
};
use voxfeed::{ErrorKind, ProcessGroup, burn_device};

use crate::{
    job::{Job, device_name},
    problem::{BATCH, numbers, train_and_compare},
};

const IS_RANK: &str = "VOXFEED_TEST_IS_RANK";

/// Starts the calling test as `ranks` processes, in which this runs `program` and gives `None`.
fn start(ranks: u32, program: impl FnOnce(ProcessGroup, u32, Device)) -> Option<Job> {
    start_with(Duration::from_secs(300), ranks, program)
}

fn start_with(
    timeout: Duration,
    ranks: u32,
    program: impl FnOnce(ProcessGroup, u32, Device),
) -> Option<Job> {
    if env::var_os(IS_RANK).is_some() {
        let device = device_name().parse().unwrap();
        let group = ProcessGroup::builder().timeout(timeout).join(&device).unwrap();
        let rank = group.shard().rank();
        assert_eq!(group.shard().world(), ranks);
        program(group, rank, burn_device(&device).autodiff());
        println!("rank {rank} is through");
        return None;
    }
    let mut test = Command::new(env::current_exe().unwrap());
    test.args(["--exact", thread::current().name().unwrap(), "--ignored", "--nocapture"]);
    Some(Job::start(ranks, test.env(IS_RANK, "1")))
}

/// Checks that these `ranks` have come to the end of their program.
#[track_caller]
fn get_through(job: Option<Job>, ranks: &[usize]) {
    let Some(endings) = job.map(Job::finish) else { return };
    let is_through =
        |&rank: &usize| endings[rank].output.contains(&format!("rank {rank} is through"));
    assert!(ranks.iter().all(is_through), "{endings:#?}");
}

#[track_caller]
fn fails_with<T>(outcome: voxfeed::Result<T>, parts: &[&str]) {
    let message = outcome.err().expect("it succeeded").to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

fn floats<const D: usize>(tensor: Tensor<D>) -> Vec<f64> {
    tensor.into_data().convert::<f64>().try_into_vec().unwrap()
}

#[test]
#[ignore = "needs MPI or NCCL"]
fn a_model_learns_from_the_samples_that_each_rank_really_had() {
    if let Some(job) = start(3, |group, _, device| train_and_compare(&group, &device)) {
        assert!(job.succeeds().iter().all(|output| output.contains("is through")));
    }
}

#[test]
#[ignore = "needs MPI or NCCL"]
fn tensors_of_any_size_and_type_are_averaged() {
    let program = |group: ProcessGroup, rank: u32, device: Device| {
        // The first two fill more than a bucket.
        let kinds = [
            ([1999, 2003], DType::F32),
            ([3, 1_000_001], DType::F32),
            ([0, 4], DType::F32),
            ([1, 1], DType::F64),
            ([5, 3], DType::BF16),
            ([7, 2], DType::F32),
        ];
        // Only `f64` can hold the last term.
        let value = |at: usize, dtype| {
            (at % 13) as f64 + if dtype == DType::F64 { 2f64.powi(-40) } else { 0.0 }
        };
        let (factor, samples) = [(1.0, 3), (f64::NAN, 0), (5.0, 1)][rank as usize];
        let own = kinds.map(|([rows, columns], dtype)| {
            let values = Vec::from_iter((0..rows * columns).map(|at| value(at, dtype) * factor));
            Tensor::<2>::from_data(TensorData::new(values, [rows, columns]), (&device, dtype))
                .transpose()
        });
        let means = group.average(own.to_vec(), samples).unwrap();
        for ((mean, own), (shape, dtype)) in means.into_iter().zip(own).zip(kinds) {
            let (mean, len) = (mean.transpose(), shape[0] * shape[1]);
            assert_eq!((mean.dims(), mean.dtype()), (shape, dtype));
            assert!(
                floats(mean).into_iter().eq((0..len).map(|at| 2.0 * value(at, dtype))),
                "{shape:?}"
            );
            let is_unchanged = floats(own.transpose())
                .into_iter()
                .eq((0..len).map(|at| value(at, dtype) * factor));
            assert!(is_unchanged || samples == 0);
        }
        let nobodys = group.average(vec![Tensor::<1>::ones([2], &device)], 0).unwrap();
        assert_eq!(floats(nobodys[0].clone()), [0.0; 2]);

        for len in [0, 1, 62, 63, 1000] {
            let own = Vec::from_iter((0..len).map(|at| f64::from(at * rank)));
            assert!(group.sum(own).unwrap().into_iter().eq((0..len).map(|at| f64::from(3 * at))));
        }
        for len in [0, 5, (64 << 20) + 3] {
            let bytes = Vec::from_iter((0..251).cycle().take(len));
            let own = if rank == 0 { bytes.clone() } else { vec![9; 7] };
            assert!(group.broadcast_bytes(own).unwrap() == bytes);
        }
    };
    get_through(start(3, program), &[0, 1, 2]);
}

#[test]
#[ignore = "needs MPI or NCCL"]
fn a_broadcast_brings_running_statistics_and_refuses_another_model() {
    let program = |group: ProcessGroup, rank: u32, device: Device| {
        let norm = BatchNormConfig::new(1).with_momentum(0.5).init(&device);
        norm.forward(Tensor::<3>::full([2, 1, 2], 4 + 4 * rank, &device));
        let norm = group.broadcast(norm).unwrap();
        assert!(norm.gamma.val().is_require_grad());
        assert_eq!(floats(norm.valid().running_mean.value()), [2.0]);

        let layer = LinearConfig::new(2, 3 + rank as usize).init(&device);
        fails_with(
            group.broadcast(layer).and_then(|_| group.barrier()),
            &["rank 0's model", "shape"],
        );
    };
    get_through(start(2, program), &[0, 1]);
}

#[test]
#[ignore = "needs MPI or NCCL"]
fn a_failed_batch_costs_no_other_rank_its_own_and_is_named_if_its_rank_leaves() {
    let program = |group: ProcessGroup, rank: u32, device: Device| {
        let loader = numbers(8, &[2]).build(&device).unwrap();
        let with_cursor = |item: voxfeed::Result<_>| (item.ok(), loader.state().cursor());
        let items = Vec::from_iter(group.in_step(loader.iter()).map(with_cursor));
        let of_first = vec![(Some(Some(vec![0, 1])), 4), (Some(Some(vec![4, 5])), 0)];
        let of_second = vec![(None, 0), (Some(None), 4), (Some(Some(vec![6, 7])), 0)];
        assert_eq!(items, [of_first, of_second][rank as usize]);

        let outcome = group.in_step(loader.iter()).collect::<voxfeed::Result<Vec<_>>>();
        fails_with(outcome, &["sample 2: a broken number", ["rank 1 on ", ""][rank as usize]]);
    };
    get_through(start(2, program), &[0, 1]);
}

#[test]
#[ignore = "needs MPI or NCCL"]
fn a_signal_to_one_rank_stops_all_at_one_step_and_loses_no_batch() {
    let program = |group: ProcessGroup, _, device: Device| {
        let loader = numbers(1 << 40, &[]).build(&device).unwrap();
        let items = group.in_step(loader.iter());
        println!("ready");
        let items = Vec::from_iter(items.map(|it| it.err().map(|it| it.kind())));
        let (last, steps) = items.split_last().unwrap();
        assert!(*last == Some(ErrorKind::Cancelled) && steps.iter().all(Option::is_none));
        let [all_steps] = group.sum([steps.len() as f64]).unwrap();
        assert_eq!(all_steps, 2.0 * steps.len() as f64);
        assert_eq!(loader.state().cursor(), (2 * BATCH * steps.len()) as u64);
    };
    let Some(mut job) = start(2, program) else { return };
    job.wait_until(|job| job.output(1).contains("ready"));
    job.signal(1, "INT");
    get_through(Some(job), &[0, 1]);
}

#[test]
#[ignore = "needs MPI or NCCL"]
fn ranks_that_are_out_of_step_get_an_error_and_no_data() {
    let program = |group: ProcessGroup, rank: u32, device: Device| {
        let tensor = Tensor::<2>::ones([[2, 3], [3, 2]][rank as usize], &device);
        fails_with(group.average(vec![tensor], 1), &["out of step"]);
        fails_with(group.barrier(), &["out of step"]);
    };
    get_through(start(2, program), &[0, 1]);
}

#[test]
#[ignore = "needs MPI or NCCL"]
fn a_rank_that_is_killed_is_named_by_the_others() {
    let program = |group: ProcessGroup, rank: u32, device: Device| {
        group.barrier().unwrap();
        println!("ready");
        if rank == 1 {
            thread::sleep(Duration::from_secs(300));
        }
        fails_with(group.barrier(), &["rank 1 on ", "has died"]);
        // The device still works, so that a checkpoint can be saved.
        assert_eq!(floats(Tensor::<1>::ones([2], &device)), [1.0; 2]);
    };
    let Some(mut job) = start(3, program) else { return };
    job.wait_until(|job| (0..3).all(|rank| job.output(rank).contains("ready")));
    job.signal(1, "KILL");
    get_through(Some(job), &[0, 2]);
}

#[test]
#[ignore = "needs MPI or NCCL"]
fn a_rank_that_hangs_is_named_after_the_timeout() {
    let timeout = Duration::from_secs(10);
    let program = |group: ProcessGroup, rank: u32, _| {
        if rank == 1 {
            thread::sleep(timeout + timeout / 4);
        }
        fails_with(group.barrier(), &["rank 1 on ", "waiting for 10s"]);
    };
    get_through(start_with(timeout, 2, program), &[0, 1]);
}
