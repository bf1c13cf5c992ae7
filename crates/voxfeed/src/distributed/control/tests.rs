//! Ranks are threads here, and meet on loopback.

use std::{fs, net::TcpListener, path::Path, thread};

use tempfile::TempDir;
use voxfeed_io::Result;
use voxfeed_loader::Launch;

use super::{link::Peer, *};
use crate::Shard;

const SHORT: Duration = Duration::from_secs(1);
const LONG: Duration = Duration::from_secs(60);

fn identity(rank: u32, world: u32) -> Identity {
    Identity::new(Shard::new(rank, world).unwrap(), "threads")
}

fn launch(job: &str) -> Launch {
    Launch { is_on_one_machine: true, job: job.into(), ..Launch::of(Shard::new(0, 2).unwrap()) }
}

fn point_in(folder: &Path) -> MeetingPoint {
    MeetingPoint::from_variables(&launch("job"), Some(folder.into()), |_| None).unwrap()
}

fn file_of(point: &MeetingPoint) -> &Path {
    let MeetingPoint::File { path, .. } = point else { panic!("{point:?}") };
    path
}

/// Rank 0 comes a little after the others. Each rank offers its own number as the key.
fn meet(
    point: &MeetingPoint,
    ranks: &[Identity],
    timeout: Duration,
) -> Vec<Result<(Vec<Peer>, Vec<u8>)>> {
    thread::scope(|scope| {
        let threads = Vec::from_iter(ranks.iter().map(|own| {
            scope.spawn(move || {
                thread::sleep(if own.rank == 0 { 4 * TICK } else { Duration::ZERO });
                rendezvous(point, own, &[own.rank as u8], timeout)
            })
        }));
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

#[track_caller]
fn all_meet(point: &MeetingPoint) -> Vec<Vec<Peer>> {
    let met =
        meet(point, &[0, 1, 2].map(|rank| identity(rank, 3)), LONG).into_iter().map(Result::unwrap);
    let (peers, keys): (Vec<_>, Vec<_>) = met.unzip();
    assert_eq!(keys, [[0]; 3]);
    peers
}

#[track_caller]
fn all_fail(ranks: &[Identity], timeout: Duration, cause: &str) {
    let folder = TempDir::new().unwrap();
    for outcome in meet(&point_in(folder.path()), ranks, timeout) {
        let message = outcome.err().unwrap().to_string();
        assert!(message.contains(cause), "{message}");
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);
}

/// The peers of each of three ranks.
fn three_ranks() -> [Vec<Peer>; 3] {
    all_meet(&point_in(TempDir::new().unwrap().path())).try_into().ok().unwrap()
}

fn watches(timeout: Duration) -> [Watch; 3] {
    let mut ranks = 0..;
    three_ranks()
        .map(|peers| Watch::start(identity(ranks.next().unwrap(), 3), peers, timeout).unwrap())
}

#[track_caller]
fn comes_to_fail(watch: &Watch, rank: u32, cause: &str) {
    let mut stopwatch = Stopwatch::start();
    while watch.health().check().is_ok() && stopwatch.read() < LONG / 2 {
        thread::sleep(TICK);
    }
    let message = watch.health().check().unwrap_err().to_string();
    assert!(
        message.starts_with(&format!("rank {rank} on ")) && message.ends_with(cause),
        "{message}"
    );
}

#[test]
fn the_launchers_address_comes_before_a_folder_and_that_before_slurms_first_host() {
    let slurm =
        Launch { is_on_one_machine: false, first_host: Some("gpu07".into()), ..launch("9 2") };
    let choose = |launch: &Launch, folder: Option<&str>, variables: &[(&str, &str)]| {
        let variable = |name: &str| Some(variables.iter().find(|it| it.0 == name)?.1.into());
        match MeetingPoint::from_variables(launch, folder.map(Into::into), variable) {
            Ok(MeetingPoint::Fixed(address)) => address.to_string(),
            Ok(MeetingPoint::File { path, .. }) => path.display().to_string(),
            Err(error) => error.to_string(),
        }
    };
    let (host, port) = (("MASTER_ADDR", "head"), ("MASTER_PORT", "7000"));
    let store = ("TORCHELASTIC_USE_AGENT_STORE", "True");
    assert_eq!(choose(&slurm, Some("run"), &[host, port]), "port 7000 of head");
    assert_eq!(choose(&slurm, None, &[host, port, store]), "port 7001 of head");
    assert_eq!(choose(&launch(""), None, &[host]), "port 29500 of 127.0.0.1");
    assert!(choose(&slurm, None, &[host, ("MASTER_PORT", "0")]).contains("MASTER_PORT is `0`"));
    assert!(choose(&slurm, Some("run"), &[]).starts_with("run/"));
    assert!(choose(&slurm, None, &[]).ends_with(" of gpu07"));
    assert_ne!(choose(&launch("one"), None, &[]), choose(&launch("other"), None, &[]));
}

#[test]
fn ranks_meet_at_a_fixed_address() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let variable = |name: &str| match name {
        "MASTER_ADDR" => Some("127.0.0.1".into()),
        "MASTER_PORT" => Some(port.to_string()),
        _ => None,
    };
    all_meet(&MeetingPoint::from_variables(&launch(""), None, variable).unwrap());
}

#[test]
fn a_file_from_an_earlier_run_misleads_nobody() {
    let [folder, elsewhere] = [(); 2].map(|()| TempDir::new().unwrap());
    let (point, other_job) = (point_in(folder.path()), point_in(elsewhere.path()));
    let leading_to =
        |port: u16| format!(r#"{{"version":1,"host":"127.0.0.1","port":{port},"token":"old"}}"#);
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    thread::scope(|scope| {
        let stranger = scope.spawn(|| rendezvous(&other_job, &identity(0, 2), &[9], LONG));
        let strangers_port =
            std::iter::repeat_with(|| other_job.address()).flatten().next().unwrap().port;
        let silent_port = silent.local_addr().unwrap().port();
        for stale in
            [leading_to(silent_port), leading_to(strangers_port), "{".into(), String::new()]
        {
            fs::write(file_of(&point), stale).unwrap();
            all_meet(&point);
            assert!(!file_of(&point).exists());
        }
        // The other job has taken none of those ranks for its own.
        assert_eq!(rendezvous(&other_job, &identity(1, 2), &[], LONG).unwrap().1, [9]);
        assert!(stranger.join().unwrap().is_ok());
    });
}

#[test]
fn two_jobs_in_one_folder_are_refused() {
    let folder = TempDir::new().unwrap();
    let (point, own) = (point_in(folder.path()), identity(0, 2));
    let failure = || rendezvous(&point, &own, &[], LONG).err().unwrap().to_string();
    thread::scope(|scope| {
        let earlier = scope.spawn(failure);
        while point.address().is_err() {
            thread::sleep(TICK);
        }
        assert!(failure().contains("another job's rank 0"));
        assert!(earlier.join().unwrap().contains("two processes have rank 0"));
    });
}

#[test]
fn ranks_that_never_come_are_named() {
    all_fail(
        &[identity(0, 4), identity(2, 4)],
        2 * SHORT,
        "ranks 1, 3 of 4 did not come within 2s",
    );
    all_fail(&[identity(1, 2)], SHORT, "did not find rank 0 within 1s");
    all_fail(&[identity(0, 20)], SHORT, "15, 16 and 3 more of 20");
}

#[test]
fn ranks_that_contradict_each_other_are_refused() {
    all_fail(&[identity(0, 2), identity(1, 3)], LONG, "counts 3 ranks");
    all_fail(&[identity(0, 3), identity(1, 3), identity(1, 3)], LONG, "two processes have rank 1");
    let on_gpu = Identity { backend: "a GPU".into(), ..identity(1, 2) };
    all_fail(&[identity(0, 2), on_gpu], LONG, "trains on a GPU");
}

#[test]
fn a_rank_that_dies_or_falls_silent_is_named_to_all() {
    for (lost, is_dead) in [(0, true), (2, true), (0, false), (2, false)] {
        let (mut watches, mut open_links) = (Vec::new(), Vec::new());
        for (rank, peers) in (0..).zip(three_ranks()) {
            if rank != lost {
                let timeout = if is_dead { LONG } else { 2 * SHORT };
                watches.push(Watch::start(identity(rank, 3), peers, timeout).unwrap());
            } else if !is_dead {
                open_links = peers;
            }
        }
        let cause = if is_dead { "its connection has broken" } else { "silent for 2s" };
        watches.iter().for_each(|watch| comes_to_fail(watch, lost, cause));
        drop(open_links);
    }
}

#[test]
fn a_rank_that_stays_behind_is_named_but_idle_ranks_are_in_no_hurry() {
    let watches = watches(2 * SHORT);
    thread::sleep(3 * SHORT);
    watches[..2].iter().for_each(|watch| watch.health().enter_collective().unwrap());
    watches.iter().for_each(|watch| comes_to_fail(watch, 2, "waiting for 2s"));
}

#[test]
fn a_rank_that_aborts_or_leaves_early_tells_all_why() {
    for rank in [0, 1] {
        let aborted = watches(LONG);
        aborted[rank].abort("disk full");
        aborted.iter().for_each(|watch| comes_to_fail(watch, rank as u32, "has failed: disk full"));

        let left = watches(LONG);
        left[2].health().enter_collective().unwrap();
        left[rank].leave(Some("bad chunk".into()));
        left.iter()
            .for_each(|watch| comes_to_fail(watch, rank as u32, "after this error: bad chunk"));
    }
}

#[test]
fn ranks_leave_together_and_without_a_failure() {
    let [first, second, third] = watches(LONG);
    let leave = |watch: Watch| {
        thread::spawn(move || {
            watch.leave(None);
            watch.health().check()
        })
    };
    let early = [first, second].map(leave);
    thread::sleep(SHORT);
    assert!(!early.iter().any(|thread| thread.is_finished()));
    let last = leave(third);
    early.into_iter().chain([last]).for_each(|thread| thread.join().unwrap().unwrap());
}
