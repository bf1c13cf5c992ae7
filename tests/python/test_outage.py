"""A server that goes away in the middle of a read, and comes back."""

import http.server
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import zarr
from support import noise, voxfeed

OUTAGE_SECONDS = 30


def serve(port, handler):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", port), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def test_a_read_outlasts_an_outage_of_half_a_minute():
    data, asked_for_chunk = noise((40, 40), "u2"), threading.Event()
    zarr.create_array("in.zarr", data=data, chunks=(20, 20))

    class Dying(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            if "/c/1/" in self.path:
                asked_for_chunk.set()
            else:
                super().do_GET()

    with ThreadPoolExecutor() as pool:
        with serve(0, Dying) as server:
            port = server.server_port
            url = f"http://127.0.0.1:{port}/in.zarr"
            reading = pool.submit(voxfeed, "read", url, "-o", "out.npy")
            assert asked_for_chunk.wait(60)
            server.shutdown()
        time.sleep(OUTAGE_SECONDS)
        assert not reading.done()
        with serve(port, http.server.SimpleHTTPRequestHandler) as server:
            reading.result()
            server.shutdown()
    np.testing.assert_array_equal(np.load("out.npy"), data)
