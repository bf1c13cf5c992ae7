//! Serves a folder over HTTP on loopback, with a remote store's latency.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

/// Starts a server that runs until the process ends, and returns its URL.
pub fn serve(folder: PathBuf, latency: Duration) -> io::Result<String> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let url = format!("http://{}/", listener.local_addr()?);
    thread::spawn(move || {
        for connection in listener.incoming().flatten() {
            let folder = folder.clone();
            thread::spawn(move || answer(&connection, &folder, latency));
        }
    });
    Ok(url)
}

fn answer(mut connection: &TcpStream, folder: &Path, latency: Duration) -> io::Result<()> {
    connection.set_nodelay(true)?;
    let mut lines = BufReader::new(connection).lines().map_while(Result::ok);
    while let Some(request) = lines.next() {
        lines.find(String::is_empty);
        thread::sleep(latency);
        let name =
            request.split(' ').nth(1).unwrap_or_default().rsplit('/').next().unwrap_or_default();
        match File::open(folder.join(name)) {
            Ok(mut file) if file.metadata()?.is_file() => {
                let head = format!(
                    "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n",
                    file.metadata()?.len()
                );
                connection.write_all(head.as_bytes())?;
                io::copy(&mut BufReader::with_capacity(256 << 10, &mut file), &mut connection)?;
            }
            _ => connection.write_all(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n")?,
        }
    }
    Ok(())
}
