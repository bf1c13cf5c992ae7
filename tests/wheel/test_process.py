"""The GIL, Ctrl-C, the interpreter's exit, forks, and libdevice. Each runs in a new process."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from tools import TIMEOUT, run, script

# A server in the same interpreter, which can answer only while voxfeed waits without the GIL. It
# serves the metadata of scan.zarr. For all else it presses Ctrl-C, and then stays silent.
SILENT_SERVER = """
    import http.server, json, os, signal, threading

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path.endswith(("scan.zarr/zarr.json", "scan.zarr/.zattrs", ".zgroup")):
                return self.send_error(404)
            if self.path != "/scan.zarr/.zarray":
                if once.acquire(blocking=False):
                    os.kill(os.getpid(), signal.SIGINT)
                threading.Event().wait()
            body = json.dumps({
                "zarr_format": 2, "shape": [64] * 3, "chunks": [32] * 3, "dtype": "|u1",
                "compressor": None, "fill_value": 0, "order": "C", "filters": None,
            }).encode()
            self.send_response(200)
            self.send_header("Content-Length", len(body))
            self.end_headers()
            self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    once, server = threading.Lock(), http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"
    case = vf.Case(f"{url}/scan.zarr")
    crops = vf.RandomCrops(case, (8, 8, 8), 100)
"""


@pytest.mark.parametrize(
    "wait",
    [
        "vf.Volume(f'{url}/other.tif')",
        "case.volumes()[0][0]",
        "list(vf.DataLoader(crops, device=DEVICE))",
        "vf.DataLoader(crops, device=DEVICE).state_dict()",
        "vf.CollectionStatistics.of(case, device=DEVICE)",
        "vf.predict(lambda batch: batch['image'], case, 'out.npy', (8, 8, 8), device=DEVICE)",
    ],
)
def test_ctrl_c_ends_a_wait_that_has_released_the_gil(wait):
    # Had the wait run into its deadline, Ctrl-C would come while that error is being handled.
    ending = f"""
    try:
        try:
            {wait}
        except OSError:
            os._exit(3)
    except KeyboardInterrupt as interrupt:
        print("interrupted", interrupt.__context__)
    """
    assert run(*script(SILENT_SERVER + ending)) == "interrupted None\n"


LOADER = """
    import os, signal, sys, threading, time
    volume = vf.Volume(np.random.default_rng(0).random((48, 48, 48)))
    crops = vf.RandomCrops(vf.Case(volume), (16, 16, 16), 10**9)
    own = vf.FunctionDataset(lambda index, rng: {"image": vf.Crop(volume, [0] * 3, [9] * 3)}, 10**9)
    loader_of = lambda dataset: vf.DataLoader(dataset, 2, pipeline=vf.Pipeline.nnunet(), device=DEVICE)
"""


@pytest.mark.parametrize(
    "work",
    [
        "batches = iter(loader_of(crops))",
        "batches = iter(loader_of(crops)); kept = next(batches)['image'].__dlpack__()",
        "batches = iter(loader_of(own)); kept = next(batches)",
        "threading.Thread(target=all, args=[loader_of(own)], daemon=True).start(); time.sleep(0.3)",
        "[sys.exit(5) for batch in loader_of(own)]",
        "vf.predict(lambda batch: sys.exit(5), vf.Case(volume), 'a.npy', [16] * 3, device=DEVICE)",
    ],
)
def test_the_interpreter_exits_cleanly_in_mid_epoch(work):
    words = script(f"{LOADER}\n    {work}\n    sys.exit(5)")
    done = subprocess.run(words, capture_output=True, text=True, timeout=TIMEOUT, check=False)
    assert (done.returncode, done.stderr) == (5, "")


@pytest.mark.parametrize("milliseconds", range(20, 420, 50))
def test_the_interpreter_exits_cleanly_after_ctrl_c_amid_compiling(monkeypatch, milliseconds):
    monkeypatch.setenv("XDG_CACHE_HOME", os.getcwd())
    text = f"""
    threading.Timer({milliseconds} / 1000, os.kill, [os.getpid(), signal.SIGINT]).start()
    try:
        while True:
            vf.Pipeline.nnunet()(np.ones((16, 1, 24, 24, 24)))
    except KeyboardInterrupt:
        print("interrupted")
    """
    assert run(*script(LOADER + text)) == "interrupted\n"


def test_use_after_a_fork_says_what_to_do():
    forking = """
    loader = loader_of(crops)
    batches = iter(loader)
    batch = next(batches)
    if os.fork() == 0:
        for use in [
            lambda: next(batches), lambda: iter(loader), loader.state_dict, lambda: volume[0],
            lambda: batch["image"].numpy(), lambda: vf.Volume("a.zarr"), lambda: loader_of(own),
        ]:
            try:
                use()
            except RuntimeError as error:
                print("spawn" in str(error))
        sys.exit(5)
    print(os.waitstatus_to_exitcode(os.wait()[1]), next(batches).indices)
    """
    assert run(*script(LOADER + forking)).splitlines() == ["True"] * 7 + ["5 [2, 3]"]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_child_may_load_if_its_parent_has_only_described_steps(method):
    text = f"""
    import multiprocessing

    def load(pipeline):
        crops = vf.RandomCrops(vf.Case(np.ones((4, 4))), (2, 2), 1)
        [batch] = vf.DataLoader(crops, pipeline=pipeline, device=DEVICE)
        return batch["image"].numpy().sum()

    if __name__ == "__main__":
        pipeline = vf.Pipeline([vf.steps.BrightnessAdd(1)])
        with multiprocessing.get_context({method!r}).Pool(1) as pool:
            print(pool.apply(load, [pipeline]))
    """
    assert run(*script(text)) == "8.0\n"


def test_libdevice_comes_from_nvidias_package_if_no_toolkit_has_it():
    text = """
    import os
    crops = vf.RandomCrops(vf.Case(np.array([[0, 0.25, 1]])), (1, 3), 1)
    [batch] = vf.DataLoader(crops, pipeline=vf.Pipeline([vf.steps.Gamma(0.5)]), device=DEVICE)
    print(batch["image"].numpy().round(2).ravel()[1], os.environ["CUDA_PATH"], flush=True)
    os.system("echo $CUDA_PATH")
    """
    # Without kernels from earlier runs, which would need no libdevice.
    variables = os.environ | {"CUDA_PATH": "absent", "XDG_CACHE_HOME": os.getcwd()}
    value, seen_by_python, seen_by_kernels = run(*script(text), env=variables).split()
    assert (value, seen_by_python) == ("0.5", "absent")
    assert Path(seen_by_kernels).is_relative_to(sys.prefix)
    assert Path(seen_by_kernels, "nvvm/libdevice/libdevice.10.bc").is_file()
