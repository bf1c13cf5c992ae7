//! A `ProcessGroup` in real processes, on the device that `VOXFEED_TEST_DEVICE` names.

mod job;
mod problem;
mod several_ranks;

use std::time::Duration;

use voxfeed::{Device, ErrorKind, ProcessGroup, Shard};

#[test]
fn a_process_alone_trains_through_the_same_calls() {
    let device = job::device_name().parse().unwrap();
    let group = ProcessGroup::builder().shard(Shard::WHOLE).catch_signals(false).join(&device);
    problem::train_and_compare(&group.unwrap(), &voxfeed::burn_device(&device).autodiff());
}

#[test]
fn one_of_several_ranks_never_goes_on_alone() {
    let folder = tempfile::TempDir::new().unwrap();
    let builder = ProcessGroup::builder().shard(Shard::new(1, 2).unwrap()).folder(folder.path());
    let error = builder.timeout(Duration::from_secs(1)).join(&Device::cpu().unwrap()).unwrap_err();
    let (kind, cause) = match cfg!(feature = "mpi") {
        true => (ErrorKind::Unreachable, "did not find rank 0 within 1s"),
        false => (ErrorKind::Unsupported, "a build with the feature `mpi`"),
    };
    assert!(error.kind() == kind && error.to_string().contains(cause), "{error}");
}
