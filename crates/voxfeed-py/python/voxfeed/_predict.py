"""A model over a whole volume."""

from collections.abc import Callable, Iterable
from typing import Any, Literal

from . import _native
from ._arguments import Lengths, Path, instance, lengths, optional, whole
from ._array import copy_of
from ._batch import Batch
from ._case import Case
from ._launch import find_device, given_shard, process_group
from ._pipeline import Pipeline, native_pipeline


def predict(
    model: Callable[[Batch], Any],
    case: Case,
    output: Path,
    tile: Lengths,
    overlap: Lengths | None = None,
    *,
    values: Literal["logits", "probabilities", "sigmoids", "argmax"] = "logits",
    mirrors: Iterable[str] = (),
    within: str | None = None,
    pipeline: Pipeline | None = None,
    batch_size: int = 4,
    device: object = "auto",
    levels: int | None = None,
    blend_bytes: int | None = None,
    model_id: str | None = None,
    rank: int | None = None,
    world: int | None = None,
) -> bool:
    """Runs `model` over overlapping tiles of a case of any size, and writes its blended outputs.

    The model sees the case's grid, with its spacing and normalisation. The output lies on the stored
    voxels of its image. A `.zarr` is shared out among ranks, and is taken up again after a kill.

    Args:
        model: Takes a `Batch` of tiles, and gives a tensor of `[tiles, channels, *tile]` or of
            smaller tiles with the same centres. It runs on this thread. Its first batch is a trial.
        case: What is predicted.
        output: A path in any format that voxfeed writes, or the URL of a `.zarr`.
        tile: The ZYX or YX shape of a tile.
        overlap: How many voxels neighbours share at least, along each axis. The default is half.
        values: What is written. Probabilities and sigmoids are bytes, where 255 stands for 1.
        mirrors: Averages over all ways to mirror a tile along these axes, such as `"zyx"`.
        within: Predicts only where the case's array of this name is not 0.
        pipeline: Steps for each tile, such as the normalisation of the training.
        batch_size: The most tiles in a batch.
        device: As for a `DataLoader`.
        levels: The number of levels in a `.zarr`.
        blend_bytes: The budget for blending on the device.
        model_id: Names the model, so that a run takes up the work of any run with that name.
        rank: This process's number, in place of the launcher's.
        world: The number of processes. `rank=0, world=1` makes this process do all the work.

    Returns:
        Whether the output is whole. If it is not, the last rank to end makes it so.
    """
    sides, found = lengths("tile", tile), find_device(device)
    keywords = {
        "output": output,
        "tile": sides,
        "overlap": [side // 2 for side in sides]
        if overlap is None
        else lengths("overlap", overlap),
        "values": values,
        "mirrors": list(mirrors),
        "within": within,
        "batch_size": whole("batch_size", batch_size),
        "levels": optional("levels", levels),
        "blend_bytes": optional("blend_bytes", blend_bytes),
        "model_id": model_id,
        "shard": given_shard(rank, world) or process_group(),
        "device": found,
    }
    return _native.predict(
        lambda parts: copy_of(model(Batch(parts)), found, as_float32=True),
        instance("case", case, Case)._native,
        native_pipeline(pipeline),
        keywords,
    )
