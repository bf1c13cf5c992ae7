"""The loader."""

import json
from collections.abc import Iterator, Mapping
from typing import Any, Literal

from . import _native
from ._arguments import instance, optional, whole
from ._batch import Batch
from ._datasets import Dataset
from ._launch import find_device, given_shard, process_group
from ._pipeline import Pipeline, native_pipeline

# Marks a state from after an epoch's last batch, but before its loop has ended.
ENDING = "is_epoch_ending"


class DataLoader:
    """Reads and augments batches ahead of the training loop, on threads of its own.

    Each `for` loop is the next epoch. The same seed gives the same batches, whatever the workers
    and the caches. Under torchrun, MPI or Slurm, each rank gets its own share of the batches.

    Args:
        dataset: What is loaded, such as `RandomCrops`.
        batch_size: The samples in a batch, on each rank.
        seed: The root of all randomness. Give all ranks the same.
        pipeline: The steps that transform each batch on the device.
        device: `"cpu"`, `"cuda"`, `"cuda:N"`, a `torch.device`, or `"auto"` for a GPU if there is
            one. Without a number, the GPU is PyTorch's current one, or else that of the local rank.
        shuffle: Whether each epoch has another order. Random crops need no shuffling.
        tail: What becomes of the last samples, which fill no batch on every rank. The default is
            `"uneven"`, which delivers them as they are. Once `torch.distributed` runs on several
            ranks it is `"pad"`, since a rank with a batch fewer would leave the others waiting.
        rank: This process's number, in place of the launcher's.
        world: The number of processes. `rank=0, world=1` gives this process all batches.
        skip_failures: So many samples that fail are left out, before that is an error.
        valid_masks: Adds to each array of floats a mask `NAME.valid`, which is 0 where it is missing.
        prefetch: The batches that are under way or ready. The default is 4.
        prefetch_bytes: The most that those take. The default is 1 GiB.
        workers: The threads that read and decode. The default follows the cores.
        device_cache_bytes: Fixes the size of the device's cache, which otherwise follows the data.
        host_cache_bytes: Fixes the size of the host's cache, which otherwise follows the data.
    """

    dataset: Dataset
    batch_size: int
    device: str
    """Where the batches are: `"cpu"` or `"cuda:N"`."""

    def __init__(
        self,
        dataset: Dataset,
        batch_size: int = 1,
        *,
        seed: int = 0,
        pipeline: Pipeline | None = None,
        device: object = "auto",
        shuffle: bool = False,
        tail: Literal["uneven", "drop", "pad"] | None = None,
        rank: int | None = None,
        world: int | None = None,
        skip_failures: int = 0,
        valid_masks: bool = False,
        prefetch: int | None = None,
        prefetch_bytes: int | None = None,
        workers: int | None = None,
        device_cache_bytes: int | None = None,
        host_cache_bytes: int | None = None,
    ) -> None:
        self.dataset = instance("dataset", dataset, Dataset)
        self.batch_size, self.device = whole("batch_size", batch_size), find_device(device)
        self._shard, self._tail = given_shard(rank, world), tail
        self._sharing = self._find_sharing()
        # The latest loop, unless a state or an epoch has been set since.
        self._loop: Loop | None = None
        keywords = {
            "batch_size": self.batch_size,
            "seed": whole("seed", seed),
            "shuffle": bool(shuffle),
            "skip_failures": whole("skip_failures", skip_failures),
            "valid_masks": bool(valid_masks),
            "prefetch": optional("prefetch", prefetch),
            "prefetch_bytes": optional("prefetch_bytes", prefetch_bytes),
            "workers": optional("workers", workers),
            "device_cache_bytes": optional("device_cache_bytes", device_cache_bytes),
            "host_cache_bytes": optional("host_cache_bytes", host_cache_bytes),
        }
        self._resumes_at_end = False
        self._native = _native.Loader(
            dataset._native, native_pipeline(pipeline), self.device, keywords, self._sharing
        )

    def _find_sharing(self) -> tuple[tuple[int, int] | None, str]:
        group = process_group()
        shard = self._shard or group
        must_keep_step = group is not None and shard is not None and shard[1] > 1
        return shard, self._tail or ("pad" if must_keep_step else "uneven")

    def _follow_process_group(self) -> None:
        """`torch.distributed` may have been started after the loader was made."""
        if process_group() is None or (sharing := self._find_sharing()) == self._sharing:
            return
        self._sharing = sharing
        if self._loop is None:
            self.load_state_dict(self.state_dict())
        else:
            self._begin_at(self._native.next_epoch())

    def _begin_at(self, epoch: int) -> None:
        self.load_state_dict(self.state_dict() | {"epoch": epoch, "cursor": 0, ENDING: False})

    def set_epoch(self, epoch: int) -> None:
        """Makes the next loop that epoch, counted from 0. A state within it stays in force.

        Loops count the epochs by themselves. This keeps ranks together if only some have begun one.
        """
        if whole("epoch", epoch) != self._native.next_epoch() - self._resumes_at_end:
            self._begin_at(whole("epoch", epoch))

    def __len__(self) -> int:
        """The number of this rank's batches in a whole epoch."""
        self._follow_process_group()
        return self._native.batches()

    def __iter__(self) -> Iterator[Batch]:
        self._follow_process_group()
        self._loop = Loop()
        if self._resumes_at_end:
            self._resumes_at_end = False
            return iter(())
        return Epoch(self._native.start_epoch(), self._loop, self.dataset)

    def state_dict(self) -> dict[str, Any]:
        """Where to resume after the batches that were delivered, as plain values for a checkpoint.

        It is the same on all ranks, and resumes with any batch size and number of ranks.
        """
        state: dict[str, Any] = json.loads(self._native.state())
        is_ending = self._loop is not None and self._loop.is_under_way and state["cursor"] == 0
        return state | {ENDING: is_ending or self._resumes_at_end}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Makes the next loop deliver the rest of the epoch in which `state_dict` was taken.

        A state of another seed, dataset or pipeline is a `ValueError`. An empty dict changes nothing.
        """
        if state_dict != {}:
            self._native.resume(json.dumps(dict(state_dict)), self._sharing)
            self._loop, self._resumes_at_end = None, bool(state_dict.get(ENDING))

    def report(self) -> str:
        """The time in each stage and the hits of the caches so far, to find what limits the speed."""
        return self._native.statistics()


class Loop:
    """What a loader needs to know of its latest iterator, without keeping that alive."""

    # Whether a batch has been delivered, and the loop has not yet ended.
    is_under_way = False


class Epoch(Iterator[Batch]):
    """Not a generator, so that it can go on after a batch has failed."""

    def __init__(self, native: _native.Epoch, loop: Loop, dataset: Dataset) -> None:
        # A function's thread does not keep its dataset alive.
        self._native, self._loop, self._dataset = native, loop, dataset

    def __next__(self) -> Batch:
        try:
            parts = self._native.next()
        except StopIteration as error:
            # It would end the epoch without a word.
            raise RuntimeError("the dataset's function raised StopIteration") from error
        self._loop.is_under_way = parts is not None
        if parts is None:
            raise StopIteration
        return Batch(parts)
