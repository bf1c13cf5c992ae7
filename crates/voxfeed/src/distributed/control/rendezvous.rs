//! Every rank connects to rank 0, which waits until all have come.

use std::{
    collections::BTreeMap,
    io, mem,
    net::{Ipv4Addr, TcpStream, ToSocketAddrs},
    thread,
    time::Duration,
};

use voxfeed_io::{Error, Result};

use super::{
    MeetingPoint, Stopwatch, TICK,
    link::{Identity, Link, Message, Peer, VERSION},
    meeting_point::{Address, Listener},
    unreachable,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const RETRY_PAUSE: Duration = Duration::from_millis(100);
/// How long rank 0 waits for an answer at an address that it finds in its file.
const PROBE_TIMEOUT: Duration = Duration::from_millis(500);
/// Rank 0 can name the missing ranks, so the others wait this much longer than it does.
const GRACE: Duration = Duration::from_secs(5);
const MOST_NAMED: usize = 16;

/// Gives this rank's peers, which are rank 0 or else all others, and rank 0's `key`.
pub fn rendezvous(
    point: &MeetingPoint,
    own: &Identity,
    key: &[u8],
    timeout: Duration,
) -> Result<(Vec<Peer>, Vec<u8>)> {
    if own.rank > 0 {
        let mut first = find_first(point, own, timeout)?;
        let key = wait_for_rest(&mut first, timeout)?;
        return Ok((vec![first], key));
    }
    refuse_rival(point, own)?;
    let mut gathering =
        Gathering { listener: point.listen()?, own, callers: Vec::new(), peers: BTreeMap::new() };
    let outcome = gathering.wait_for_all(timeout);
    let message = outcome
        .as_ref()
        .map_or_else(Message::failure, |()| Message::Complete { key: key.to_vec() });
    let mut peers = Vec::from_iter(gathering.peers.into_values());
    peers.iter_mut().for_each(|peer| peer.link.send(&message));
    outcome.map(|()| (peers, key.to_vec()))
}

struct Gathering<'a> {
    listener: Listener,
    own: &'a Identity,
    /// Connections that have not said yet who they are.
    callers: Vec<Link>,
    peers: BTreeMap<u32, Peer>,
}

impl Gathering<'_> {
    fn wait_for_all(&mut self, timeout: Duration) -> Result<()> {
        let mut stopwatch = Stopwatch::start();
        while stopwatch.read() < timeout {
            self.accept()?;
            for mut link in mem::take(&mut self.callers) {
                match link.receive() {
                    Ok(None) => self.callers.push(link),
                    Ok(Some(Message::Hello { version: VERSION, token, from }))
                        if token == self.listener.token =>
                    {
                        self.admit(Peer { identity: from, link })?;
                    }
                    // A stranger, or a rank of another job.
                    _ => {}
                }
            }
            if self.peers.len() + 1 == self.own.world as usize {
                return Ok(());
            }
            for Peer { identity, link } in self.peers.values_mut() {
                link.receive().map_err(|_| {
                    unreachable(format!("{identity} ended before all ranks had come"))
                })?;
            }
            thread::sleep(TICK);
        }
        let missing =
            Vec::from_iter((1..self.own.world).filter(|rank| !self.peers.contains_key(rank)));
        let named = Vec::from_iter(missing.iter().take(MOST_NAMED).map(u32::to_string)).join(", ");
        let ranks = match missing.len() {
            1 => format!("rank {named}"),
            ..=MOST_NAMED => format!("ranks {named}"),
            all => format!("ranks {named} and {} more", all - MOST_NAMED),
        };
        Err(unreachable(format!("{ranks} of {} did not come within {timeout:?}", self.own.world)))
    }

    fn accept(&mut self) -> Result<()> {
        for socket in self.listener.socket.incoming() {
            match socket {
                Ok(socket) => self.callers.extend(Link::new(socket)),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => return Err(Error::from(error).context("rank 0 cannot accept a rank")),
            }
        }
        Ok(())
    }

    fn admit(&mut self, mut peer: Peer) -> Result<()> {
        let (own, new) = (self.own, &peer.identity);
        peer.link.send(&hello(&self.listener.token, own));
        let conflict = if new.rank == 0 || self.peers.contains_key(&new.rank) {
            format!("two processes have rank {}; are two jobs meeting in one place?", new.rank)
        } else if new.world != own.world || new.rank >= own.world {
            format!("{new} counts {} ranks, and {own} counts {}", new.world, own.world)
        } else if new.backend != own.backend {
            format!("{new} trains on {}, and {own} on {}", new.backend, own.backend)
        } else {
            self.peers.insert(new.rank, peer);
            return Ok(());
        };
        peer.link.send(&Message::failure(&conflict));
        Err(Error::invalid_input(conflict))
    }
}

/// Fails if another rank 0 still waits behind our file, since the two jobs' ranks could mix. That
/// one fails too, on hearing of a second rank 0.
fn refuse_rival(point: &MeetingPoint, own: &Identity) -> Result<()> {
    match point {
        MeetingPoint::File { path, .. }
            if greet(point, own, &mut Stopwatch::start(), PROBE_TIMEOUT).is_ok() =>
        {
            let reason = "another job's rank 0 was waiting here; give each job a folder of its own";
            Err(Error::invalid_input(reason).at(path.display()))
        }
        _ => Ok(()),
    }
}

fn find_first(point: &MeetingPoint, own: &Identity, timeout: Duration) -> Result<Peer> {
    let mut stopwatch = Stopwatch::start();
    loop {
        let cause = match greet(point, own, &mut stopwatch, timeout) {
            Ok(first) => return Ok(first),
            Err(cause) => cause,
        };
        if stopwatch.read() >= timeout {
            return Err(unreachable(format!(
                "{own} did not find rank 0 within {timeout:?}: {cause}"
            )));
        }
        thread::sleep(RETRY_PAUSE);
    }
}

fn wait_for_rest(Peer { identity, link }: &mut Peer, timeout: Duration) -> Result<Vec<u8>> {
    let mut stopwatch = Stopwatch::start();
    while stopwatch.read() < timeout.saturating_add(GRACE) {
        match link.receive() {
            Ok(Some(Message::Complete { key })) => return Ok(key),
            Ok(Some(Message::Failure { reason })) => return Err(unreachable(reason)),
            Ok(_) => thread::sleep(TICK),
            Err(_) => {
                return Err(unreachable(format!("{identity} ended before all ranks had come")));
            }
        }
    }
    Err(unreachable(format!("{identity} has not answered for {timeout:?}")))
}

/// One attempt to be admitted by rank 0. It ends when `stopwatch` reads `timeout`.
fn greet(
    point: &MeetingPoint,
    own: &Identity,
    stopwatch: &mut Stopwatch,
    timeout: Duration,
) -> Result<Peer> {
    let address = point.address()?;
    let failure = |cause: &dyn std::fmt::Display| unreachable(format!("{address}: {cause}"));
    let mut link = connect(&address, own).and_then(Link::new).map_err(|cause| failure(&cause))?;
    link.send(&hello(&address.token, own));
    loop {
        match link.receive() {
            // Linux can connect a socket to itself, and a rank would then hear its own greeting.
            Ok(Some(Message::Hello { from, .. })) if from.rank == 0 => {
                return Ok(Peer { identity: from, link });
            }
            Ok(None) => thread::sleep(TICK),
            _ => return Err(failure(&"what listens there is not this job's rank 0")),
        }
        // The port of an earlier run may now be that of a program that never answers.
        if stopwatch.read() >= timeout || point.address().is_ok_and(|now| now != address) {
            return Err(failure(&"no answer"));
        }
    }
}

fn connect(Address { host, port, .. }: &Address, own: &Identity) -> io::Result<TcpStream> {
    // In a container, a machine's own name need not resolve.
    let targets = match *host == own.host && host != "localhost" {
        true => vec![(Ipv4Addr::LOCALHOST, *port).into()],
        false => (host.as_str(), *port).to_socket_addrs()?.collect(),
    };
    let mut outcome = Err(io::ErrorKind::AddrNotAvailable.into());
    for target in &targets {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(target, CONNECT_TIMEOUT));
    }
    outcome
}

fn hello(token: &str, own: &Identity) -> Message {
    Message::Hello { version: VERSION, token: token.into(), from: own.clone() }
}
