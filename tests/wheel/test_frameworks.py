"""Batches in PyTorch, JAX and CuPy, and their tensors in voxfeed."""

import ast
import os
import sys

import numpy as np
import pytest
import voxfeed as vf
from tools import DEVICE, ROOT, contents, loader_of, run, script, write_collection
from voxfeed import steps

torch = pytest.importorskip("torch")
on_a_gpu = pytest.mark.skipif(DEVICE == "cpu", reason="only a GPU runs kernels after their launch")
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone"]
TORCHRUN += ["--local-addr=127.0.0.1"]
# JAX would take most of a GPU's memory at once.
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"


def test_pytorch_shares_the_batchs_memory(scans):
    batch = next(iter(loader_of(scans, device=torch.device(DEVICE))))
    image, before = torch.from_dlpack(batch["image"]), batch["image"].numpy().copy()
    assert (str(image.device), image.shape) == (batch["image"].device, before.shape)
    assert torch.from_dlpack(batch["label"]).dtype == torch.int32
    assert image.add_(1).sum().item() > 0
    assert np.array_equal(np.from_dlpack(batch["image"], device="cpu"), before + 1)


def test_jax_shares_the_batchs_memory(scans):
    jnp = pytest.importorskip("jax.numpy")
    for array in next(iter(loader_of(scans))).values():
        taken = jnp.from_dlpack(array, copy=False)
        assert taken.unsafe_buffer_pointer() == torch.from_dlpack(array).data_ptr()
        flipped = vf.Pipeline([steps.Flip("x")])(taken.astype("bfloat16"))
        assert np.array_equal(flipped.numpy(), array.numpy()[..., ::-1])


@on_a_gpu
def test_cupy_shares_the_batchs_memory_also_on_a_stream_that_ends(scans):
    cupy = pytest.importorskip("cupy")
    image = next(iter(loader_of(scans)))["image"]
    with cupy.cuda.Stream(non_blocking=True):
        taken = cupy.from_dlpack(image)
    assert taken.data.ptr == torch.from_dlpack(image).data_ptr()
    assert np.array_equal(vf.Pipeline()(taken[..., ::-1]).numpy(), image.numpy()[..., ::-1])


@on_a_gpu
@pytest.mark.parametrize("reads_on", ["the default stream", "its own stream", "another stream"])
def test_a_slow_consumer_sees_no_buffer_reused(scans, reads_on):
    expected = [batch["image"].numpy() for batch in loader_of(scans, 200)]
    default, side = torch.cuda.default_stream(), torch.cuda.Stream()
    copies = torch.empty((100, *expected[0].shape), device=DEVICE)
    for copy, batch in zip(copies, loader_of(scans, 200)):
        with torch.cuda.stream(side if reads_on == "its own stream" else default):
            image = torch.from_dlpack(batch["image"])
        with torch.cuda.stream(default if reads_on == "the default stream" else side):
            # The copy runs some 10 ms from now, long after the tensor is gone.
            torch.cuda._sleep(20_000_000)
            copy.copy_(image, non_blocking=True)
    torch.cuda.synchronize()
    assert np.array_equal(copies.cpu(), expected)


@on_a_gpu
def test_a_consumer_cannot_run_ahead_without_bound(scans):
    done = []
    for batch in loader_of(scans, 60, prefetch_bytes=1):
        # Only the batch before has not been dropped yet.
        assert all(event.query() for event in done[:-1])
        image = torch.from_dlpack(batch["image"])
        torch.cuda._sleep(20_000_000)
        done.append(torch.cuda.current_stream().record_event())
        del image


@on_a_gpu
def test_a_graph_can_be_captured_beside_a_loader(scans):
    graph, sums = torch.cuda.CUDAGraph(), []
    batches = iter(loader_of(scans, 200))
    image = torch.from_dlpack(next(batches)["image"]).clone()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):
        total = image.sum()
    for batch in batches:
        image.copy_(torch.from_dlpack(batch["image"]))
        graph.replay()
        sums.append(total.item())
    assert sums == [batch["image"].numpy().sum() for batch in loader_of(scans, 200)][1:]


def test_a_pipeline_waits_for_the_kernels_that_write_its_input():
    source = torch.rand(2, 3, 4, 5, 6, device=DEVICE, requires_grad=True)
    flip = vf.Pipeline([steps.Flip("y")])
    flip(source)
    with torch.cuda.stream(None if DEVICE == "cpu" else torch.cuda.Stream()):
        if DEVICE != "cpu":
            torch.cuda._sleep(200_000_000)
        image = (source * 2).bfloat16().contiguous(memory_format=torch.channels_last_3d)
        out = flip({"image": image, "label": image[:, :1] > 1})
        assert torch.equal(torch.from_dlpack(out["image"]), image.float().flip(3))
        assert torch.equal(torch.from_dlpack(out["label"]), (image[:, :1] > 1).flip(3))


def test_a_checkpoint_holds_the_loaders_state(scans):
    loader, resumed = loader_of(scans, seed=2**64 - 1), loader_of(scans, seed=2**64 - 1)
    batches = iter(loader)
    next(batches)
    torch.save(loader.state_dict(), "state.pt")
    resumed.load_state_dict(torch.load("state.pt", weights_only=True))
    assert contents(resumed) == contents(batches)


def test_pytorchs_forked_workers_are_told_what_to_do(scans):
    text = f"""
    import torch
    slices = vf.Volume({str(scans / "scan.zarr")!r})
    print(next(iter(torch.utils.data.DataLoader(slices, 2))).shape)
    try:
        next(iter(torch.utils.data.DataLoader(slices, num_workers=1, multiprocessing_context="fork")))
    except RuntimeError as error:
        print("num_workers=0" in str(error))
    """
    assert run(*script(text)).splitlines() == ["torch.Size([2, 81, 93])", "True"]


def test_under_torchrun_all_ranks_take_equally_many_steps():
    text = """
    import os, sys
    from torch import distributed
    crops = vf.RandomCrops(vf.Case(np.ones((4, 4))), (2, 2), 5)
    early, used = (vf.DataLoader(crops, 2, device=DEVICE) for _ in range(2))
    next(iter(used))
    distributed.init_process_group("gloo")
    # As after `torch.multiprocessing.spawn`, only PyTorch now knows the rank.
    del os.environ["RANK"], os.environ["WORLD_SIZE"], os.environ["LOCAL_RANK"]
    for loader in [early, used, vf.DataLoader(crops, 2, device=DEVICE)]:
        shares = [None, None]
        distributed.all_gather_object(shares, [(it.indices, it.padding) for it in loader])
        if distributed.get_rank() == 0:
            print(len(loader), shares)

    sys.stdout.flush(), distributed.barrier()
    # The one shard of the output is rank 0's.
    for rank in [1, 0]:
        if rank == distributed.get_rank():
            case = vf.Case(np.ones((4, 4)))
            print(vf.predict(lambda it: it["image"], case, "a.zarr", (2, 2), device=DEVICE), flush=True)
        distributed.barrier()
    distributed.destroy_process_group()
    """
    shares = "2 [[([0, 1], 0), ([4, 0], 1)], [([2, 3], 0), ([1, 2], 2)]]"
    lines = run(*TORCHRUN, script(text)[1]).splitlines()
    assert lines[:3] == [shares] * 3
    assert lines[3:] == ["False", "True"]


def test_the_example_learns_and_resumes():
    write_collection()
    words = [ROOT / "examples/pytorch/train_unet.py", "images/*", "labels/*", "--classes=2"]
    words += ["--side=16", "--width=4", "--samples=400"]
    # NCCL refuses two ranks on one GPU.
    lines = run(*TORCHRUN if DEVICE == "cpu" else [sys.executable], *words).splitlines()
    [dice] = ast.literal_eval(lines[-1].split(": ")[1])
    assert dice > 0.8, lines
    [name] = vf.Collection("images/*").fold(0, 5)[1].names
    predicted, truth = vf.Volume("run/prediction.nii.gz")[...], vf.Volume(f"labels/{name}.nii")[...]
    assert 2 * (predicted & truth).sum() / (predicted.sum() + truth.sum()) > 0.8
    [scores] = run(sys.executable, *words).splitlines()
    assert (
        scores.startswith("Dice") and abs(ast.literal_eval(scores.split(": ")[1])[0] - dice) < 0.01
    )
