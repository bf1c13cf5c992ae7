"""`voxfeed feed`: the same lines for any workers, across resumes, and over ranks."""

import json
import os
import pty
import random
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import zarr
from support import DEVICE, noise, voxfeed

SAMPLES = 37
RECIPE = """
[[step]]
op = "normalize"
method = "z_score"

[[step]]
op = "gaussian_noise"
std = { uniform = [0.01, 0.2] }

[[step]]
op = "flip"
axes = ["x"]
p = 0.5
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The arguments of a run with a recipe."""
    folder = tmp_path_factory.mktemp("feed")
    zarr.create_array(folder / "scan.zarr", data=noise((70, 60, 50), "u1"), chunks=(32, 32, 32))
    (folder / "recipe.toml").write_text(RECIPE)
    flags = f"--shape 16,12,9 --batch 4 --samples {SAMPLES} --seed 7 --digest".split()
    return ["feed", folder / "scan.zarr", "--recipe", folder / "recipe.toml", *flags]


@pytest.fixture(scope="module")
def expected(run):
    return lines(*run, "--workers", 1)


def lines(*arguments):
    return voxfeed(*arguments).decode().splitlines()


def by_index(digests):
    return sorted(digests, key=lambda line: int(line.split()[0]))


def with_value(run, flag, value):
    at = run.index(flag) + 1
    return [*run[:at], value, *run[at + 1 :]]


def test_digests_depend_on_the_seed_and_not_on_workers_or_budgets(run, expected):
    indices, hashes = zip(*map(str.split, expected), strict=True)
    assert list(map(int, indices)) == list(range(SAMPLES))
    assert len(set(hashes)) == SAMPLES
    assert lines(*run, "--workers", 5) == expected
    tight = ["--prefetch", 9, "--prefetch-size", "1k", "--device-cache-size", "512k"]
    assert lines(*with_value(run, "--batch", 11), *tight, "--host-cache-size", 0) == expected
    assert not set(lines(*with_value(run, "--seed", 8))) & set(expected)


def test_locality_changes_the_samples_but_no_budget_changes_those(run, expected):
    assert lines(*run, "--locality", 1) == expected
    near = lines(*run, "--locality", 3)
    assert len(near) == SAMPLES
    assert not set(near) & set(expected)
    tight = ["--device-cache-size", "512k", "--host-cache-size", 0]
    assert lines(*with_value(run, "--batch", 11), "--locality", 3, *tight) == near


def test_default_caches_grow_with_the_data_unless_many_ranks_share_the_machine(
    tmp_path, monkeypatch
):
    # These chunks cut through bricks, so that both caches want all 216 MB.
    scan = zarr.create_array(
        tmp_path / "scan.zarr", shape=(600,) * 3, chunks=(100,) * 3, dtype="u1"
    )
    scan[:] = 1

    def cache_sizes(world):
        for name, value in [("RANK", 0), ("WORLD_SIZE", world), ("LOCAL_WORLD_SIZE", world)]:
            monkeypatch.setenv(name, str(value))
        flags = ["--shape", "128,128,128", "--samples", 256 * world]
        report = voxfeed("feed", tmp_path / "scan.zarr", *flags).decode()
        return map(int, re.search(r"bricks (\d+) MiB, chunks (\d+) MiB", report).groups())

    assert min(cache_sizes(1)) > 128
    assert max(cache_sizes(100_000)) == 128


def test_two_resumes_repeat_and_skip_nothing(run, expected, tmp_path):
    state = ["--state", tmp_path / "state.json"]
    assert lines(*run, *state, "--stop-after", 3, "--workers", 5) == expected[:12]
    assert lines(*run, *state, "--stop-after", 2, "--workers", 1) == expected[12:20]
    assert lines(*run, *state) == expected[20:]
    assert lines(*run, *state) == []


def test_three_ranks_together_are_the_one_process_run(run, expected):
    ranks = [lines(*run, "--rank", rank, "--world", 3) for rank in range(3)]
    assert ranks[1][:5] == [*expected[4:8], expected[16]]
    assert by_index(line for rank in ranks for line in rank) == expected


def test_a_state_of_two_ranks_resumes_on_three(run, expected, tmp_path):
    def rank(number, world, *flags):
        state = tmp_path / f"{number} of {world}"
        return lines(*run, "--rank", number, "--world", world, "--state", state, *flags)

    seen = rank(0, 2, "--stop-after", 2) + rank(1, 2, "--stop-after", 2)
    for number in range(3):
        shutil.copy(tmp_path / "1 of 2", tmp_path / f"{number} of 3")
        seen += rank(number, 3)
    assert by_index(seen) == expected


@pytest.mark.parametrize(("world", "batch"), [(3, 2), (2, 4)])
def test_ranks_with_a_file_each_resume_with_another_deal(run, expected, world, batch):
    def rank(number, world, batch, *flags):
        own = ["--rank", number, "--world", world, "--state", f"{number}.json"]
        return lines(*with_value(run, "--batch", batch), *own, *flags)

    seen = [line for number in range(3) for line in rank(number, 3, 4, "--stop-after", 1)]
    seen += [line for number in range(world) for line in rank(number, world, batch)]
    assert by_index(seen) == expected


def test_ranks_may_share_a_state_file_and_run_one_after_another(run, expected, tmp_path, capfd):
    def rank(number, world, *flags):
        return lines(*run, "--rank", number, "--world", world, "--state", tmp_path / "all", *flags)

    seen = rank(0, 2, "--stop-after", 2) + rank(1, 2, "--stop-after", 1)
    with pytest.raises(subprocess.CalledProcessError):
        rank(0, 3)
    assert "stopped at different batches" in capfd.readouterr().err
    seen += rank(1, 2, "--stop-after", 1)
    seen += [line for number in range(3) for line in rank(number, 3)]
    assert by_index(seen) == expected


@pytest.mark.parametrize("seed", range(8))
def test_after_any_stops_each_sample_comes_once_or_the_state_is_refused(seed, capfd):
    rng, seen, state = random.Random(seed), [], Path("0/state.json")
    np.save("scan.npy", noise((6, 6), "u1"))
    state.parent.mkdir()

    def launch(world, batch, stops):
        """Whether all ranks that have a stop were accepted. They run in any order."""
        for rank in rng.sample(sorted(stops), len(stops)):
            flags = f"--samples {SAMPLES} --batch {batch} --rank {rank} --world {world} --stop-after {stops[rank]}"
            saved = state.read_bytes() if state.exists() else None
            try:
                seen.extend(
                    lines(
                        "feed",
                        "scan.npy",
                        "--shape",
                        "2,2",
                        "--digest",
                        "--state",
                        state,
                        *flags.split(),
                    )
                )
            except subprocess.CalledProcessError:
                assert "resumes only on" in capfd.readouterr().err
                assert state.read_bytes() == saved
                return False
        return True

    accepted = deal = (2, 2)
    for number in range(1, 6):
        deal = rng.choice([deal, (rng.randint(1, 3), rng.randint(1, 4))])
        started = [rank for rank in range(deal[0]) if rng.random() < 0.8] or [0]
        in_step = rng.choice([None, 1, 2])
        if launch(*deal, {rank: in_step or rng.randint(0, 3) for rank in started}):
            accepted = deal
        if rng.random() < 0.5:
            state = state.parent.rename(str(number)) / state.name
        else:
            state = state.rename(state.with_name(f"{number}.json"))
    assert launch(*accepted, dict.fromkeys(range(accepted[0]), SAMPLES))
    assert sorted(int(line.split()[0]) for line in seen) == list(range(SAMPLES))


def test_ranks_and_resumes_write_each_batch_once_into_one_folder(run, capfd):
    voxfeed(*run, "-o", "whole")
    for flags in ["--stop-after", 2], []:
        for rank in range(2):
            voxfeed(*run, "-o", "shared", "--rank", rank, "--world", 2, "--state", "state", *flags)
    names = [f"{number:06}.image.npy" for number in range(10)]
    assert sorted(os.listdir("whole")) == sorted(os.listdir("shared")) == names
    assert all(
        Path("whole", name).read_bytes() == Path("shared", name).read_bytes() for name in names
    )
    assert [np.load(f"whole/{name}").shape for name in names[-2:]] == [
        (4, 1, 16, 12, 9),
        (1, 1, 16, 12, 9),
    ]

    voxfeed(*run, "-o", "other", "--state", "other.json", "--stop-after", 2)
    with pytest.raises(subprocess.CalledProcessError):
        voxfeed(*with_value(run, "--batch", 5), "-o", "other", "--state", "other.json")
    assert "000001.image.npy: it holds other samples" in capfd.readouterr().err


def test_a_new_run_replaces_its_own_files_and_no_others(run):
    voxfeed(*run, "-o", "out", "--valid-masks", "--stop-after", 1)
    np.save("out/000000.prediction.npy", np.ones(3))
    voxfeed(*run, "-o", "out", "--stop-after", 1)
    assert sorted(os.listdir("out")) == ["000000.image.npy", "000000.prediction.npy"]


def test_a_skipped_sample_is_named(tmp_path, capfd):
    zarr.create_array(tmp_path / "bad.zarr", data=noise((4, 4), "u1"))
    (tmp_path / "bad.zarr/c/0/0").write_text("junk")
    flags = ["--shape", "2,2", "--samples", 2, "--digest", "--skip-failures", 2]
    assert lines("feed", tmp_path / "bad.zarr", *flags) == []
    assert "skipped sample 1" in capfd.readouterr().err


@pytest.mark.skipif(not shutil.which("mpirun"), reason="it needs Open MPI")
def test_mpirun_shards_a_run(run, expected, tmp_path):
    mpirun = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "3"]
    # A file for each rank, because mpirun may merge their output in mid-line.
    to_file = ["sh", "-c", '"$@" > "$OMPI_COMM_WORLD_RANK"', "sh"]
    command = [*mpirun, *to_file, os.environ["VOXFEED_BINARY"], *map(str, run), "--device", DEVICE]
    subprocess.run(command, check=True, cwd=tmp_path, timeout=300)
    ranks = [(tmp_path / rank).read_text().splitlines() for rank in "012"]
    assert list(map(len, ranks)) == [13, 12, 12]
    assert by_index(line for rank in ranks for line in rank) == expected


def test_slurm_shards_a_run_unless_a_rank_is_given(run, expected, monkeypatch):
    monkeypatch.setenv("SLURM_PROCID", "9")
    monkeypatch.setenv("SLURM_NTASKS", "10")
    assert lines(*run) == expected[36:]
    assert lines(*run, "--rank", 0, "--world", 1) == expected


@pytest.mark.parametrize("is_typed", [True, False])
def test_the_shell_of_srun_takes_all_but_an_srun_within_it_shards(run, expected, is_typed):
    slurm = {"JOB_ID": 5, "STEP_ID": 0, "PROCID": 0, "NTASKS": 4, "PTY_PORT": 40_000}
    feed = shlex.join([os.environ["VOXFEED_BINARY"], *map(str, run), "--device", DEVICE])
    # Slurm gives a task its own pid, and a terminal only with --pty. `-m` is an interactive shell's job control.
    shell = ["bash", "-mc" if is_typed else "-c", f"{feed} > digests; exit"]
    task = ["sh", "-c", 'SLURM_TASK_PID=$$ exec "$@"', "sh", *shell]
    _, terminal = pty.openpty()
    subprocess.run(
        ["setsid", "--wait", *(["--ctty"] if is_typed else []), *task],
        env=os.environ | {f"SLURM_{name}": str(value) for name, value in slurm.items()},
        stdin=terminal,
        stderr=terminal,
        check=True,
        timeout=60,
    )
    own = expected if is_typed else expected[:4] + expected[16:20] + expected[32:36]
    assert Path("digests").read_text().splitlines() == own


def test_a_state_from_another_run_is_refused_and_kept(run, tmp_path, capfd):
    state = tmp_path / "state.json"
    lines(*run, "--state", state, "--stop-after", 1)
    saved = state.read_text()
    assert json.loads(saved)["cursor"] == 4
    np.save(tmp_path / "other.npy", ~noise((70, 60, 50), "u1"))
    (tmp_path / "other.toml").write_text(RECIPE.replace("0.2", "0.3"))
    for arguments, cause in [
        (with_value(run, "feed", tmp_path / "other.npy"), "another dataset"),
        (with_value(run, "--shape", "16,12,8"), "another dataset"),
        (with_value(run, "--recipe", tmp_path / "other.toml"), "another recipe"),
        (with_value(run, "--seed", 8), "seed 7, not 8"),
    ]:
        with pytest.raises(subprocess.CalledProcessError):
            voxfeed(*arguments, "--state", state)
        assert cause in capfd.readouterr().err
    assert state.read_text() == saved


def test_the_report_gives_rates_and_the_bottleneck(run):
    report = voxfeed(*run[:-1]).decode()
    for part in ["samples/s", f"{SAMPLES} samples in 10 batches", "fetched", "is the bottleneck"]:
        assert part in report
