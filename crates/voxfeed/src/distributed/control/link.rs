//! The messages between a rank and rank 0, as lines of JSON on a socket that never blocks.

use std::{
    fmt,
    io::{self, BufRead, BufReader, ErrorKind, Read, Write},
    mem,
    net::TcpStream,
};

use serde::{Deserialize, Serialize};
use sysinfo::System;

use crate::Shard;

/// Of the messages, and of the file that leads to rank 0.
pub const VERSION: u32 = 1;
/// A longer line comes from no rank.
const MAX_LINE_BYTES: u64 = 1 << 16;
const MAX_REASON_CHARS: usize = 4000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Identity {
    pub rank: u32,
    pub world: u32,
    pub host: String,
    pub backend: String,
}

impl Identity {
    pub fn new(shard: Shard, backend: &str) -> Self {
        Self {
            rank: shard.rank(),
            world: shard.world(),
            host: host_name(),
            backend: backend.into(),
        }
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rank {} on {}", self.rank, self.host)
    }
}

pub fn host_name() -> String {
    System::host_name().unwrap_or_else(|| "localhost".into())
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Message {
    /// The first message each way. Rank 0 answers only if the version and the token are its own.
    Hello {
        version: u32,
        token: String,
        from: Identity,
    },
    /// All ranks have come. The key is that of rank 0's back end.
    Complete {
        key: Vec<u8>,
    },
    /// The sender lives, and has begun so many collectives.
    Heartbeat {
        collectives: u64,
    },
    /// The sender will begin no further collective. Rank 0 says so last.
    Leaving {
        collectives: u64,
        last_error: Option<String>,
    },
    Failure {
        reason: String,
    },
}

impl Message {
    pub fn failure(reason: impl fmt::Display) -> Self {
        Self::Failure { reason: shortened(&reason.to_string()) }
    }
}

/// As much of `reason` as fits a message.
pub fn shortened(reason: &str) -> String {
    reason.chars().take(MAX_REASON_CHARS).collect()
}

pub struct Link {
    socket: BufReader<TcpStream>,
    /// The part of the next line that has come.
    line: Vec<u8>,
}

impl Link {
    pub fn new(socket: TcpStream) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        socket.set_nodelay(true)?;
        Ok(Self { socket: BufReader::new(socket), line: Vec::new() })
    }

    /// A broken link shows in [`receive`](Self::receive), after the messages that say why it broke.
    pub fn send(&mut self, message: &Message) {
        let line = serde_json::to_string(message).expect("a message is plain data") + "\n";
        let _ = self.socket.get_mut().write_all(line.as_bytes());
    }

    /// The next message, if a whole one has come. It fails once the link is closed or garbled.
    pub fn receive(&mut self) -> io::Result<Option<Message>> {
        let room = MAX_LINE_BYTES - self.line.len() as u64;
        match (&mut self.socket).take(room).read_until(b'\n', &mut self.line) {
            Ok(_) => Ok(Some(serde_json::from_slice(&mem::take(&mut self.line))?)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(None),
            Err(error) => Err(error),
        }
    }
}

/// Another rank, at the far end of a link.
pub struct Peer {
    pub identity: Identity,
    pub link: Link,
}
