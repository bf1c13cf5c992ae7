"""A web server of the working folder that serves ranges, and notes what it sends."""

import http.server
import threading
from pathlib import Path
from urllib.parse import unquote


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_GET(self):
        path = self.server.folder / unquote(self.path[1:])
        if not path.is_file():
            return self.send_error(self.server.absent_status)
        size = path.stat().st_size
        start, end = 0, size
        if asked := self.headers["Range"]:
            first, last = asked.removeprefix("bytes=").split("-")
            start = int(first) if first else max(size - int(last), 0)
            end = min(int(last) + 1, size) if first and last else size
            if start >= size:
                return self.send_error(416)
        self.send_response(206 if asked else 200)
        self.send_header("Content-Length", end - start)
        if asked:
            self.send_header("Content-Range", f"bytes {start}-{end - 1}/{size}")
        self.end_headers()
        self.server.sent.append(end - start)
        with path.open("rb") as file:
            file.seek(start)
            self.wfile.write(file.read(end - start))

    def log_message(self, *_):
        pass


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 256
    absent_status = 404

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.sent = Path.cwd(), []
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def url(self, path):
        return f"http://127.0.0.1:{self.server_port}/{path}"
