//! A TCP connection from each rank to rank 0, by which the ranks meet and learn of failures.
//!
//! NCCL and MPI cannot say which rank is missing, and may wait for it forever. No data of a
//! collective passes here.

mod health;
mod link;
mod meeting_point;
mod rendezvous;
mod stopwatch;
#[cfg(test)]
mod tests;
mod watch;

use std::time::Duration;

pub use health::Health;
pub use link::Identity;
pub use meeting_point::MeetingPoint;
pub use rendezvous::rendezvous;
pub use stopwatch::Stopwatch;
use voxfeed_io::{Error, ErrorKind};
pub use watch::Watch;

/// How often a wait looks for news.
pub const TICK: Duration = Duration::from_millis(25);

fn unreachable(reason: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unreachable, reason)
}
