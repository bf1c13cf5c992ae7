use std::{
    mem,
    time::{Duration, Instant},
};

/// A longer gap between two readings means that this process was suspended.
const LONGEST_GAP: Duration = Duration::from_secs(5);

/// Measures a wait without the time for which the job was suspended, as by Ctrl-Z. It must be read
/// more often than every [`LONGEST_GAP`].
pub struct Stopwatch {
    last_read: Instant,
    total: Duration,
}

impl Stopwatch {
    pub fn start() -> Self {
        Self { last_read: Instant::now(), total: Duration::ZERO }
    }

    pub fn read(&mut self) -> Duration {
        let before = mem::replace(&mut self.last_read, Instant::now());
        self.total += (self.last_read - before).min(LONGEST_GAP);
        self.total
    }
}
