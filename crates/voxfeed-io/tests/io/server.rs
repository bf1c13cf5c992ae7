//! A file server on loopback that keeps a log, and misbehaves as it is told.

use std::{
    fs,
    io::{self, BufRead, BufReader, Write},
    mem,
    net::{SocketAddr, TcpListener, TcpStream},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard},
    thread,
    time::Duration,
};

use crate::listing;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Status(u16),
    /// A status, and a header line.
    StatusWith(u16, &'static str),
    /// Closes the connection without a word.
    Hangup,
    /// Says nothing until the client leaves.
    Silence,
    /// Sends half of the body, and then nothing.
    Stall,
    /// Sends half of the body, and closes the connection.
    Cut,
    CutWithoutETag,
    CutChunked,
    /// A cut that the answer's own framing does not show.
    CutWithoutLength,
    /// Sends half of a range, with a length to match.
    HalfRange,
    Chunked,
    IgnoreRange,
    /// Sends the whole file and no length, as a program that makes its answers may.
    Streamed,
    /// Waits a little, so that requests overlap.
    Slow,
    /// Sends a byte at a time, and never finishes.
    Trickle,
    /// Keeps the file gzipped, as S3 does: a range counts the gzipped bytes.
    Gzipped,
    /// Gives neither an ETag nor a time of change.
    NoStamp,
    /// Names itself as Azure does.
    Azure,
}

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub method: String,
    /// Decoded, and without its first slash.
    pub path: String,
    /// The path as it was sent.
    pub target: String,
    pub query: String,
    pub range: Option<String>,
    pub is_signed: bool,
    /// The size of a faultless answer's body.
    pub bytes: usize,
}

impl Request {
    pub fn is_metadata(&self) -> bool {
        self.path.ends_with("zarr.json") || self.path.contains("/.z")
    }
}

type FaultScript = Box<dyn FnMut(&Request) -> Option<Fault> + Send>;

#[derive(Default)]
struct State {
    script: Option<FaultScript>,
    log: Vec<Request>,
    under_way: usize,
    most_under_way: usize,
    is_stopped: bool,
}

pub struct Server {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

impl Server {
    pub fn new(root: &Path) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let (root, state) = (PathBuf::from(root), Arc::clone(&server.state));
        thread::spawn(move || {
            let is_running = |_: &TcpStream| !state.lock().unwrap().is_stopped;
            for stream in listener.incoming().flatten().take_while(is_running) {
                let (root, state) = (root.clone(), Arc::clone(&state));
                thread::spawn(move || serve(&stream, &root, &state));
            }
        });
        server
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}/{path}", self.address)
    }

    /// From now on, `script` chooses each request's fault.
    pub fn misbehave(&self, script: impl FnMut(&Request) -> Option<Fault> + Send + 'static) {
        self.state().script = Some(Box::new(script));
    }

    /// The requests since the last call.
    pub fn take_log(&self) -> Vec<Request> {
        mem::take(&mut self.state().log)
    }

    pub fn most_under_way(&self) -> usize {
        self.state().most_under_way
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.state().is_stopped = true;
        // This wakes the listener.
        let _ = TcpStream::connect(self.address);
    }
}

/// Answers a connection's requests, until either side ends it.
fn serve(mut stream: &TcpStream, root: &Path, state: &Mutex<State>) -> Option<()> {
    stream.set_nodelay(true).ok()?;
    let mut input = BufReader::new(stream);
    loop {
        let mut request = read_request(&mut input)?;
        let file =
            listing::page(root, &request).or_else(|| fs::read(root.join(&request.path)).ok());
        request.bytes = answer(file.as_deref(), request.range.as_deref()).2.len();
        let fault = {
            let mut state = state.lock().unwrap();
            state.under_way += 1;
            state.most_under_way = state.most_under_way.max(state.under_way);
            state.log.push(request.clone());
            state.script.as_mut().and_then(|script| script(&request))
        };
        if fault == Some(Fault::Trickle) {
            let mut output = *input.get_ref();
            output.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 1000000\r\n\r\n").ok()?;
            loop {
                output.write_all(b".").ok()?;
                thread::sleep(Duration::from_millis(10));
            }
        }
        if fault == Some(Fault::Slow) {
            thread::sleep(Duration::from_millis(20));
        }
        state.lock().unwrap().under_way -= 1;

        stream.write_all(&render(&request, file.as_deref(), fault)).ok()?;
        match fault {
            Some(Fault::Silence | Fault::Stall) => _ = io::copy(&mut input, &mut io::sink()),
            Some(Fault::Hangup | Fault::Cut | Fault::CutWithoutETag) => return None,
            Some(Fault::CutChunked | Fault::CutWithoutLength) => return None,
            _ => {}
        }
    }
}

fn read_request(input: impl BufRead) -> Option<Request> {
    let mut lines = input.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let first = lines.next()?;
    let (method, rest) = first.split_once(" /")?;
    let target = rest.split(' ').next()?;
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let mut request = Request {
        method: method.into(),
        path: object_store::path::Path::from_url_path(path).ok()?.into(),
        target: path.into(),
        query: query.into(),
        ..Request::default()
    };
    for line in lines.map(|line| line.to_lowercase()) {
        request.is_signed |= line.starts_with("authorization:");
        request.range = line.strip_prefix("range: bytes=").map(Into::into).or(request.range);
    }
    Some(request)
}

/// The status, headers and body of a faultless answer.
fn answer<'a>(file: Option<&'a [u8]>, range: Option<&str>) -> (u16, String, &'a [u8]) {
    let Some(file) = file else { return (404, String::new(), b"no such file") };
    let Some((first, last)) = range.and_then(|range| range.split_once('-')) else {
        return (200, String::new(), file);
    };
    let len = file.len();
    let (start, end) = match (first.parse(), last.parse::<usize>()) {
        (Ok(first), last) => (first, last.map_or(len, |last| len.min(last + 1))),
        (Err(_), suffix) => (len.saturating_sub(suffix.unwrap()), len),
    };
    if start >= end {
        return (416, String::new(), b"");
    }
    (206, format!("Content-Range: bytes {start}-{}/{len}\r\n", end - 1), &file[start..end])
}

fn render(request: &Request, file: Option<&[u8]>, fault: Option<Fault>) -> Vec<u8> {
    let gzipped = file.filter(|_| fault == Some(Fault::Gzipped)).map(|file| {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(file).and_then(|()| encoder.finish()).unwrap()
    });
    let file = gzipped.as_deref().or(file);
    let (status, mut headers, body) = match fault {
        Some(Fault::Hangup | Fault::Silence) => return Vec::new(),
        Some(Fault::Status(status)) => (status, String::new(), &b"sorry"[..]),
        Some(Fault::StatusWith(status, line)) => (status, format!("{line}\r\n"), &b"sorry"[..]),
        Some(Fault::IgnoreRange | Fault::Streamed) => answer(file, None),
        _ => answer(file, request.range.as_deref()),
    };
    if fault != Some(Fault::NoStamp) {
        headers += "Last-Modified: Thu, 01 Jan 2026 00:00:00 GMT\r\n";
    }
    if !matches!(fault, Some(Fault::CutWithoutETag | Fault::NoStamp)) {
        headers +=
            &format!("ETag: \"{:x}\"\r\n", xxhash_rust::xxh3::xxh3_64(file.unwrap_or_default()));
    }
    if gzipped.is_some() {
        headers += "Content-Encoding: gzip\r\n";
    }
    if fault == Some(Fault::Azure) {
        headers += "x-ms-version: 2009-09-19\r\n";
    }

    let half = &body[..body.len() / 2];
    let length = |body: &[u8]| format!("Content-Length: {}\r\n\r\n", body.len());
    let chunked = format!("Transfer-Encoding: chunked\r\n\r\n{:x}\r\n", body.len());
    let (framing, sent, end) = match fault {
        _ if request.method == "HEAD" => (length(body), &[][..], ""),
        Some(Fault::Stall | Fault::Cut | Fault::CutWithoutETag) => (length(body), half, ""),
        Some(Fault::CutChunked) => (chunked, half, ""),
        Some(Fault::Chunked | Fault::Streamed) => (chunked, body, "\r\n0\r\n\r\n"),
        Some(Fault::CutWithoutLength) => ("Connection: close\r\n\r\n".into(), half, ""),
        Some(Fault::HalfRange) if status == 206 => (length(half), half, ""),
        _ => (length(body), body, ""),
    };
    [format!("HTTP/1.1 {status} -\r\n{headers}{framing}").as_bytes(), sent, end.as_bytes()].concat()
}
