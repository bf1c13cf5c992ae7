//! Serves a folder over HTTP on loopback, with a remote store's latency and rate.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    ops::Range,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

/// Answers take turns on the link in pieces of this size.
const PIECE_BYTES: u64 = 256 << 10;

/// What lies between a server and its clients.
#[derive(Clone, Copy)]
pub struct Link {
    /// The time before each answer.
    pub latency: Duration,
    /// The most that all connections carry together.
    pub bytes_per_second: f64,
}

/// What a server has sent.
#[derive(Default)]
pub struct Traffic {
    /// From the start of the first body to the end of the last.
    pub span: Option<Range<Instant>>,
    /// The bytes of all bodies.
    pub bytes: u64,
    /// The ranges that were asked of each file.
    pub requests: HashMap<PathBuf, Vec<Range<u64>>>,
}

/// A server that runs until the process ends.
pub struct Server {
    /// The URL of its folder.
    pub url: String,
    /// What it has sent so far.
    pub traffic: Arc<Mutex<Traffic>>,
}

impl Server {
    /// Starts to serve `folder`.
    pub fn start(folder: PathBuf, link: Link) -> io::Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let server =
            Self { url: format!("http://{}/", listener.local_addr()?), traffic: Arc::default() };
        let traffic = Arc::clone(&server.traffic);
        thread::spawn(move || {
            for connection in listener.incoming().flatten() {
                let (folder, traffic) = (folder.clone(), Arc::clone(&traffic));
                thread::spawn(move || answer(&connection, &folder, link, &traffic));
            }
        });
        Ok(server)
    }
}

impl Traffic {
    /// Books the link for `bytes`, and gives the time when they will have passed.
    fn book(&mut self, bytes: u64, link: Link) -> Instant {
        let now = Instant::now();
        let span = self.span.get_or_insert(now..now);
        span.end =
            span.end.max(now) + Duration::from_secs_f64(bytes as f64 / link.bytes_per_second);
        self.bytes += bytes;
        span.end
    }
}

fn answer(
    mut connection: &TcpStream,
    folder: &Path,
    link: Link,
    traffic: &Mutex<Traffic>,
) -> io::Result<()> {
    connection.set_nodelay(true)?;
    let lock = || traffic.lock().expect("no one panics with it");
    let mut lines = BufReader::new(connection).lines().map_while(Result::ok);
    let mut buffer = vec![0; PIECE_BYTES as usize];
    while let Some(request) = lines.next() {
        let headers = Vec::from_iter(lines.by_ref().take_while(|line| !line.is_empty()));
        thread::sleep(link.latency);
        let name = request.split(' ').nth(1).unwrap_or_default();
        let path = folder.join(name.trim_start_matches('/'));
        if name.contains("..") || !path.is_file() {
            connection.write_all(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")?;
            continue;
        }
        let file = File::open(&path)?;
        let len = file.metadata()?.len();
        let asked = headers.iter().find_map(|line| range_in(&line.to_lowercase(), len));
        let status = asked.as_ref().map_or("200 OK".into(), |Range { start, end }| {
            format!("206 Partial Content\r\nContent-Range: bytes {start}-{}/{len}", end - 1)
        });
        let range = asked.unwrap_or(0..len);
        let head =
            format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n", range.end - range.start);
        connection.write_all(head.as_bytes())?;
        if request.starts_with("HEAD") {
            continue;
        }
        lock().requests.entry(path).or_default().push(range.clone());
        for start in range.clone().step_by(PIECE_BYTES as usize) {
            let piece = &mut buffer[..PIECE_BYTES.min(range.end - start) as usize];
            let due = lock().book(piece.len() as u64, link);
            file.read_exact_at(piece, start)?;
            thread::sleep(due.saturating_duration_since(Instant::now()));
            connection.write_all(piece)?;
        }
    }
    Ok(())
}

fn range_in(header: &str, len: u64) -> Option<Range<u64>> {
    let (first, last) = header.strip_prefix("range: bytes=")?.split_once('-')?;
    match (first.parse::<u64>(), last.parse::<u64>()) {
        (Ok(first), last) => Some(first..last.map_or(len, |last| len.min(last + 1))),
        (Err(_), suffix) => Some(len.saturating_sub(suffix.ok()?)..len),
    }
}
