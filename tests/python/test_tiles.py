"""`voxfeed apply` by tiles: what others read of it, kills, signals, ranks, memory and buckets."""

import contextlib
import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import time
from pathlib import Path

import nibabel
import numpy as np
import pytest
import tensorstore
import zarr
from scipy import ndimage
from support import DEVICE, recipe, voxfeed

# It takes a pass for the statistics, and then a few seconds for 48 shards.
SLOW = ["{ op = 'normalize', method = 'z_score' }", "{ op = 'median_filter', size = 5 }"]
NOISY = [*SLOW, "{ op = 'gaussian_noise', std = 0.1 }"]
QUICK = ["{ op = 'to_float' }"]


def scan(shape=(192, 256, 256), name="in.zarr", seed=0):
    voxels = np.random.default_rng(seed).integers(0, 256, shape, dtype="u1")
    zarr.create_array(name, data=voxels, chunks=(64,) * 3, overwrite=True)
    return voxels


def command(out, *flags, steps=NOISY, tile="64,64,64"):
    words = ["apply", recipe(*steps), "in.zarr", "-o", out, *flags, "--device", DEVICE]
    return [os.environ["VOXFEED_BINARY"], *words, *(["--tile", tile] if tile else [])]


def run(line):
    """What the command says on standard error."""
    return subprocess.run(line, check=True, stderr=subprocess.PIPE, text=True).stderr


def files(folder):
    found = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


def drafted():
    """The shards in drafts, each with the time of its writing."""
    with contextlib.suppress(FileNotFoundError):
        return {it: it.stat().st_mtime_ns for it in Path().glob(".voxfeed-*/output/c/*/*/*")}
    return {}


def start_until(line, condition):
    child = subprocess.Popen(line)
    while child.poll() is None and not condition():
        time.sleep(0.005)
    return child


def test_a_large_array_is_tiled_unasked_and_others_read_its_shards():
    voxels = scan((130, 700, 760))
    run(command("out.zarr", steps=["{ op = 'maximum_filter', size = 3 }"], tile=None))
    expected = ndimage.maximum_filter(voxels, 3)
    array = zarr.open_array("out.zarr")
    assert array.shards is not None
    np.testing.assert_array_equal(array[:], expected)
    store = tensorstore.open({"driver": "zarr3", "kvstore": f"file://{Path.cwd()}/out.zarr"})
    np.testing.assert_array_equal(store.result().read().result(), expected)


def test_tiles_give_the_nifti_that_the_whole_array_gives():
    place = np.array([[0, -2, 0, 5], [1, 0, 0, 6], [0, 0, 3, 7], [0, 0, 0, 1.0]])
    voxels = np.random.default_rng(0).integers(-1000, 1000, (150, 140, 70), dtype="i2")
    nibabel.save(nibabel.Nifti1Image(voxels, place), "in.nii.gz")
    steps = recipe("{ op = 'gaussian_blur', sigma = 1.5 }")
    voxfeed("apply", steps, "in.nii.gz", "-o", "whole.nii.gz")
    voxfeed("apply", steps, "in.nii.gz", "-o", "tiled.nii.gz", "--tile", "30,64,100")
    assert Path("tiled.nii.gz").read_bytes() == Path("whole.nii.gz").read_bytes()
    subprocess.run(["gzip", "--test", "tiled.nii.gz"], check=True)
    image = nibabel.load("tiled.nii.gz")
    np.testing.assert_array_equal(image.affine, place)
    expected = ndimage.gaussian_filter(voxels.astype("f8"), 1.5)
    np.testing.assert_allclose(image.get_fdata(), expected, atol=1e-3)


def kill_until_whole(earlier, expected, rng):
    """Starts the command again and again, and gives how often a kill came before its end."""
    for kills in itertools.count():
        before = drafted()
        wanted = len(before) + rng.integers(0, 12)
        child = start_until(command("out.zarr"), lambda wanted=wanted: len(drafted()) >= wanted)
        time.sleep(rng.uniform(0, 0.05))
        child.kill()
        assert child.wait() in (0, -signal.SIGKILL)
        # The output is gone only between two renames, and the next run puts it back.
        now = files("out.zarr") or earlier
        if now == expected:
            return kills
        assert now == earlier and child.returncode != 0
        assert before.items() <= drafted().items() or len(before) == 48


def test_a_kill_at_random_points_loses_nothing():
    scan()
    run(command("expected.zarr"))
    expected, rng, kills = files("expected.zarr"), np.random.default_rng(1), 0
    while kills < 6:
        run(command("out.zarr", steps=QUICK))
        kills += kill_until_whole(files("out.zarr"), expected, rng)
        run(command("out.zarr"))
        assert files("out.zarr") == expected
        assert not list(Path().glob(".voxfeed-*"))


def test_a_draft_is_no_array_and_is_taken_up_only_by_the_same_job():
    def interrupt(*flags):
        before = len(drafted())
        child = start_until(command("out.zarr", *flags), lambda: len(drafted()) > before + 8)
        child.send_signal(signal.SIGINT)
        assert child.wait() == -signal.SIGINT

    scan()
    interrupt()
    assert not Path("out.zarr").exists() and not list(Path().glob(".voxfeed-*/**/zarr.json"))
    assert "resuming: " in run(command("out.zarr"))

    interrupt("--seed", "1")
    assert "is not taken up" in run(command("out.zarr"))
    interrupt()
    scan(seed=1)
    assert "resuming" not in run(command("out.zarr"))
    run(command("expected.zarr"))
    assert files("out.zarr") == files("expected.zarr")
    assert not list(Path().glob(".voxfeed-*"))


@pytest.mark.parametrize(("out", "tile"), [("out.npy", None), ("out.npy", "128,128,128")])
def test_the_first_signal_ends_a_run_in_the_middle_of_a_kernel_and_leaves_no_file(out, tile):
    scan((256, 384, 384))
    # On the CPU, one launch of this takes minutes.
    line = command(out, "--explain", steps=["{ op = 'median_filter', size = 15 }"] * 8, tile=tile)
    child = subprocess.Popen(line, stderr=subprocess.PIPE)
    assert b"median" in child.stderr.readline()
    time.sleep(0.5)
    child.send_signal(signal.SIGINT)
    # The time limit only turns a signal that is ignored into a failure.
    assert child.wait(timeout=20) == -signal.SIGINT
    assert not list(Path().glob("*out*")) and not list(Path().glob(".voxfeed-*"))


def test_ranks_under_mpi_give_the_bytes_of_one_process():
    scan()
    run(command("expected.zarr"))
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", "3"]
    assert run([*mpirun, *command("out.zarr")]).count("has done its share") == 2
    assert files("out.zarr") == files("expected.zarr")
    assert not list(Path().glob(".voxfeed-*"))


def test_a_rank_under_slurm_writes_its_share_or_all_if_no_other_comes(monkeypatch):
    def as_rank(rank, out):
        for name, value in {"JOB_ID": 9, "STEP_ID": 0, "PROCID": rank, "NTASKS": 64}.items():
            monkeypatch.setenv(f"SLURM_{name}", str(value))
        return run(command(out, steps=QUICK))

    scan()
    run(command("expected.zarr", steps=QUICK))
    run(command("out.zarr", "--rank", "0", "--world", "64", steps=QUICK))
    assert "has done its share" in as_rank(1, "out.zarr")
    assert len(drafted()) == 2 and not Path("out.zarr").exists()
    assert "resuming: 2 of 48" in run(
        command("out.zarr", "--rank", "0", "--world", "1", steps=QUICK)
    )
    # The last of these has no share of the 48 shards.
    for rank in [0, 1, 63]:
        assert "no other rank" in as_rank(rank, f"own{rank}.zarr")
        assert files(f"own{rank}.zarr") == files("expected.zarr")
    assert not list(Path().glob(".voxfeed-*"))


def test_only_its_heir_takes_up_the_claim_of_a_killed_rank():
    def as_rank(rank, world):
        return run(command("out.zarr", "--rank", str(rank), "--world", str(world), steps=QUICK))

    scan()
    run(command("expected.zarr", steps=QUICK))
    as_rank(0, 2)
    claim = next(Path().glob(".voxfeed-*")) / "claim"
    claim.mkdir()
    (claim / "rank").write_text("4")
    assert "has done its share" in as_rank(2, 3) and len(drafted()) == 24
    as_rank(1, 3)
    assert files("out.zarr") == files("expected.zarr")


def test_a_wrap_over_missing_voxels_is_done_whole_while_the_array_fits():
    voxels = np.zeros((8193, 8192), "f4")
    voxels[0, 0], voxels[9, 9] = 1, np.nan
    zarr.create_array("in.zarr", data=voxels, chunks=(1024, 1024))
    run(command("out.zarr", steps=["{ op = 'maximum_filter', border = 'wrap' }"], tile=None))
    result = zarr.open_array("out.zarr")
    assert result[-1, -1] == 1 and np.isnan(result[9, 9])


def test_a_printed_plan_has_the_shape_of_the_voxels():
    voxels = np.random.default_rng(0).random((9, 10, 11), "f4")
    nibabel.save(nibabel.Nifti1Image(voxels.T, np.diag([1, 1, 3, 1])), "in.nii")
    np.save("in.npy", voxels)
    turn = recipe("{ op = 'affine', rotation = [20, 30, 10] }")
    line = [os.environ["VOXFEED_BINARY"], "apply", turn, "in.nii", "-o", "one.npy", "--plan"]
    Path("plan.toml").write_bytes(subprocess.check_output([*line, "--device", DEVICE]))
    voxfeed("apply", "plan.toml", "in.npy", "-o", "other.npy", "--replay")
    np.testing.assert_array_equal(np.load("one.npy"), np.load("other.npy"))


def test_ten_times_the_width_takes_no_more_memory():
    def peak_mib(width):
        scan((64, 512, width))
        child = subprocess.Popen(command("out.zarr", steps=["{ op = 'sobel' }"], tile="64,128,128"))
        _, status, usage = os.wait4(child.pid, 0)
        assert status == 0
        return usage.ru_maxrss / 1024

    # The wider result alone has 2,560 MiB.
    narrow, wide = peak_mib(2048), peak_mib(20480)
    assert wide < narrow + 64


@pytest.fixture
def bucket(monkeypatch):
    """A function that gives the files under a prefix of the bucket `results`, in SeaweedFS."""
    if not shutil.which("weed"):
        pytest.fail("this test needs SeaweedFS's `weed`, which .ci/servers installs")
    keys = {"accessKey": "tester", "secretKey": "not-a-secret"}
    actions = ["Admin", "Read", "Write", "List"]
    Path("weed").mkdir()
    identity = {"name": "tester", "credentials": [keys], "actions": actions}
    Path("weed/s3.json").write_text(json.dumps({"identities": [identity]}))
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(8)]
        ports = [it.getsockname()[1] for it in sockets]
    flags = "-dir=. -ip=127.0.0.1 -master.telemetry=false -s3 -s3.config=s3.json -s3.port.iceberg=0"
    flags += " -master.volumeSizeLimitMB=64 -volume.max=32 -volume.minFreeSpace=0"
    flags += " -s3.localSocket=s3.sock -filer.localSocket=filer.sock"
    for part, http, grpc in zip(
        ["s3", "master", "volume", "filer"], ports[::2], ports[1::2], strict=True
    ):
        flags += f" -{part}.port={http} -{part}.port.grpc={grpc}"
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    own_logs = {**os.environ, "TMPDIR": str(Path("weed").absolute())}
    server = subprocess.Popen(["weed", "server", *flags.split()], cwd="weed", env=own_logs, **quiet)
    endpoint = f"http://127.0.0.1:{ports[0]}"
    for name, value in {
        "ENDPOINT": endpoint,
        "ACCESS_KEY_ID": "tester",
        "SECRET_ACCESS_KEY": "not-a-secret",
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    try:
        while server.poll() is None:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", ports[0])):
                break
            time.sleep(0.1)
        settings = {
            "endpoint": endpoint,
            "aws_region": "us-east-1",
            "aws_credentials": {"type": "environment"},
        }
        store = tensorstore.KvStore.open({"driver": "s3", "bucket": "results", **settings}).result()
        # SeaweedFS makes a bucket when it is first written to.
        store["runs/notes.zarr/thesis.txt"] = b"mine"
        yield store
    finally:
        server.kill()
        server.wait()


def keys_in(store, prefix):
    return [key.decode() for key in store.list().result() if key.startswith(prefix.encode())]


def objects(store, prefix):
    return {key.removeprefix(prefix): store[key] for key in keys_in(store, prefix)}


def test_a_bucket_gets_the_bytes_of_a_disk_through_kills_and_ranks(bucket, capfd):
    scan()
    url, prefix = "s3://results/runs/out.zarr", "runs/out.zarr/"
    run(command("expected.zarr"))

    # A step that needs the whole array, into a smaller output that is then replaced.
    run(command(url, steps=["{ op = 'downsample' }"], tile=None))
    run(command("small.zarr", steps=["{ op = 'downsample' }"], tile=None))
    voxfeed("read", url, "-o", "small.npy")
    np.testing.assert_array_equal(np.load("small.npy"), zarr.open_array("small.zarr")[:])
    earlier = objects(bucket, prefix)

    child = start_until(command(url), lambda: len(keys_in(bucket, "runs/.voxfeed-")) > 8)
    child.kill()
    assert child.wait() == -signal.SIGKILL and objects(bucket, prefix) == earlier
    ranks = [subprocess.Popen(command(url, "--rank", rank, "--world", "2")) for rank in "01"]
    assert [rank.wait() for rank in ranks] == [0, 0] and "resuming" in capfd.readouterr().err
    assert objects(bucket, prefix) == files("expected.zarr")
    assert not keys_in(bucket, "runs/.voxfeed-")


def test_ranks_that_resume_a_copy_into_place_publish_it_once(bucket):
    scan()
    url, prefix = "s3://results/runs/out.zarr", "runs/out.zarr/"
    run(command("expected.zarr", steps=QUICK))
    run(command(url, steps=QUICK))
    for _ in range(3):
        child = start_until(command(url, steps=QUICK), lambda: f"{prefix}zarr.json" not in bucket)
        child.kill()
        child.wait()
        shares = (["--rank", rank, "--world", "4"] for rank in "3210")
        ranks = [subprocess.Popen(command(url, *share, steps=QUICK)) for share in shares]
        assert [rank.wait() for rank in ranks] == [0] * 4
        assert objects(bucket, prefix) == files("expected.zarr")


def test_a_bucket_refuses_what_a_disk_refuses(bucket, monkeypatch):
    def refusal(line):
        with pytest.raises(subprocess.CalledProcessError) as failure:
            run(line)
        return failure.value.stderr

    scan((8, 8, 8))
    assert "also holds thesis.txt" in refusal(command("s3://results/runs/notes.zarr"))
    assert "only a .zarr" in refusal(command("s3://results/out.npy"))
    run(command("s3://results/out.zarr"))
    line = [
        word.replace("in.zarr", "s3://results/out.zarr")
        for word in command("s3://results/out.zarr")
    ]
    assert "would change the input" in refusal(line)
    assert bucket["runs/notes.zarr/thesis.txt"] == b"mine"
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    assert "s3://results/other.zarr: the server answered 403" in refusal(
        command("s3://results/other.zarr")
    )
