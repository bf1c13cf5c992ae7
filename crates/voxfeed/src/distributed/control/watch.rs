//! A thread that exchanges heartbeats with this rank's peers, and finds the rank at fault.

use std::{
    cell::Cell,
    fmt::Display,
    sync::Arc,
    thread::{self, JoinHandle},
    time::Duration,
};

use voxfeed_io::{Error, Result};

use super::{
    Health, Stopwatch, TICK,
    link::{Identity, Message, Peer, shortened},
    unreachable,
};

const HEARTBEAT: Duration = Duration::from_millis(250);
/// A rank that is silent for this long, or for a shorter timeout, is taken for dead.
const LONGEST_SILENCE: Duration = Duration::from_secs(60);
/// A back end may notice a dead rank before the watch does, which then has this long to name it.
const DIAGNOSIS: Duration = Duration::from_millis(500);

pub struct Watch {
    own: Identity,
    health: Arc<Health>,
    /// It ends once the peers know of a failure, or all ranks are leaving.
    thread: Cell<Option<JoinHandle<()>>>,
}

impl Watch {
    pub fn start(own: Identity, peers: Vec<Peer>, timeout: Duration) -> Result<Self> {
        let health = Arc::new(Health::new(timeout));
        let watcher = Watcher {
            own: own.clone(),
            health: Arc::clone(&health),
            peers: peers.into_iter().map(Watched::new).collect(),
            lag: (0, Duration::ZERO),
        };
        let thread = thread::Builder::new().name("voxfeed-watch".into()).spawn(|| watcher.run())?;
        Ok(Self { own, health, thread: Cell::new(Some(thread)) })
    }

    pub fn health(&self) -> Arc<Health> {
        Arc::clone(&self.health)
    }

    /// Runs a call of the back end. If that fails, the group fails, and the first cause is given.
    pub fn guard<T>(&self, call: impl FnOnce() -> Result<T>) -> Result<T> {
        call().map_err(|error| {
            let mut stopwatch = Stopwatch::start();
            while self.health.check().is_ok() && stopwatch.read() < DIAGNOSIS {
                thread::sleep(TICK);
            }
            let cause = self.health.fail(error.context(&self.own));
            self.join();
            cause
        })
    }

    /// Makes the group fail, and waits until the peers have been told.
    pub fn abort(&self, reason: impl Display) {
        self.health.fail(unreachable(format!("{} has failed: {reason}", self.own)));
        self.join();
    }

    /// Waits until all ranks are leaving, or the group has failed.
    pub fn leave(&self, last_error: Option<String>) {
        self.health.leaving.get_or_init(|| last_error.as_deref().map(shortened));
        self.join();
    }

    fn join(&self) {
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            // A panic has been reported, and has closed the links.
            let _ = thread.join();
        }
    }
}

/// How far a rank has come.
#[derive(Clone, Default)]
struct Progress {
    collectives: u64,
    /// As [`Health::leaving`].
    leaving: Option<Option<String>>,
}

struct Watched {
    peer: Peer,
    progress: Progress,
    last_heard: Duration,
}

impl Watched {
    fn new(peer: Peer) -> Self {
        Self { peer, progress: Progress::default(), last_heard: Duration::ZERO }
    }

    fn listen(&mut self, now: Duration, longest_silence: Duration) -> Result<()> {
        let Peer { identity, link } = &mut self.peer;
        loop {
            match link.receive() {
                Ok(None) => break,
                Ok(Some(Message::Heartbeat { collectives })) => {
                    self.progress.collectives = collectives
                }
                Ok(Some(Message::Leaving { collectives, last_error })) => {
                    self.progress = Progress { collectives, leaving: Some(last_error) };
                }
                Ok(Some(Message::Failure { reason })) => return Err(unreachable(reason)),
                // Rank 0 closes its links once all ranks are leaving.
                Err(_) if identity.rank == 0 && self.progress.leaving.is_some() => return Ok(()),
                _ => {
                    return Err(unreachable(format!(
                        "{identity} has died, or its connection has broken"
                    )));
                }
            }
            self.last_heard = now;
        }
        if now - self.last_heard > longest_silence {
            return Err(unreachable(format!("{identity} has been silent for {longest_silence:?}")));
        }
        Ok(())
    }
}

struct Watcher {
    own: Identity,
    health: Arc<Health>,
    peers: Vec<Watched>,
    /// The collectives that the hindmost rank has begun, and since when others have waited for it.
    lag: (u64, Duration),
}

impl Watcher {
    fn run(mut self) {
        if let Err(error) = self.watch() {
            self.tell_peers(&Message::failure(self.health.fail(error)));
        }
    }

    fn watch(&mut self) -> Result<()> {
        let longest_silence = LONGEST_SILENCE.min(self.health.timeout);
        let (mut stopwatch, mut next_beat) = (Stopwatch::start(), Duration::ZERO);
        loop {
            self.health.check()?;
            let now = stopwatch.read();
            self.peers.iter_mut().try_for_each(|peer| peer.listen(now, longest_silence))?;
            // In this order, since the count is final once the rank is leaving.
            let leaving = self.health.leaving.get().cloned();
            let own = Progress { collectives: self.health.collectives(), leaving };
            self.check_pace(&own, now)?;

            let Progress { collectives, leaving } = own;
            let peers_are_leaving = self.peers.iter().all(|it| it.progress.leaving.is_some());
            let is_over = leaving.is_some() && peers_are_leaving;
            if is_over || now >= next_beat {
                next_beat = now + HEARTBEAT;
                self.tell_peers(&match leaving.filter(|_| self.own.rank > 0 || is_over) {
                    Some(last_error) => Message::Leaving { collectives, last_error },
                    None => Message::Heartbeat { collectives },
                });
            }
            if is_over {
                return Ok(());
            }
            thread::park_timeout(TICK);
        }
    }

    /// Fails if a rank is in a collective that another will never begin, or has not begun in time.
    fn check_pace(&mut self, own: &Progress, now: Duration) -> Result<(), Error> {
        let peers = self.peers.iter().map(|it| (&it.peer.identity, &it.progress));
        let ranks = peers.chain([(&self.own, own)]);
        let foremost = ranks.clone().map(|(_, it)| it.collectives).max();
        let behind = ranks.filter(|(_, it)| Some(it.collectives) < foremost);
        if let Some((rank, last_error)) =
            behind.clone().find_map(|(rank, it)| Some((rank, it.leaving.as_ref()?)))
        {
            let cause = last_error
                .as_ref()
                .map(|it| format!(", after this error: {it}"))
                .unwrap_or_default();
            return Err(unreachable(format!("{rank} has left while others go on{cause}")));
        }
        let timeout = self.health.timeout;
        match behind.min_by_key(|(_, it)| it.collectives) {
            Some((rank, hindmost)) if hindmost.collectives == self.lag.0 => {
                if now - self.lag.1 > timeout {
                    return Err(unreachable(format!(
                        "{rank} has kept the others waiting for {timeout:?}"
                    )));
                }
            }
            hindmost => {
                self.lag = (hindmost.map_or(own.collectives, |(_, it)| it.collectives), now)
            }
        }
        Ok(())
    }

    fn tell_peers(&mut self, message: &Message) {
        self.peers.iter_mut().for_each(|it| it.peer.link.send(message));
    }
}
