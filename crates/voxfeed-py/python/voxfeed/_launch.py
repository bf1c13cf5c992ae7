"""Which GPU and which share of the work this process has. PyTorch is asked only if it is loaded."""

import sys

from . import _native
from ._arguments import whole


def find_device(device: object) -> str:
    name = str(device).replace("cpu:0", "cpu")
    found = _native.find_device(name)
    if found == "cpu" or ":" in name:
        return found
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized():
        return f"cuda:{torch.cuda.current_device()}"
    local_rank = _native.local_rank()
    try:
        return _native.find_device(f"cuda:{local_rank}")
    except RuntimeError:
        # The launcher has left this process only its own GPU.
        return found


def given_shard(rank: int | None, world: int | None) -> tuple[int, int] | None:
    if rank is None and world is None:
        return None
    if rank is None or world is None:
        raise ValueError("give both rank and world, or neither")
    return whole("rank", rank, most=2**32 - 1), whole("world", world, most=2**32 - 1)


def process_group() -> tuple[int, int] | None:
    """The rank and the world size of `torch.distributed`, if that has been started."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return None
