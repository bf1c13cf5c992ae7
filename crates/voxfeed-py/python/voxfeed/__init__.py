"""Training batches from images too large for memory, for PyTorch, JAX, CuPy and NumPy.

import torch, voxfeed as vf

case = vf.Case(image=vf.Volume("scan.zarr"), label=vf.Volume("ink.zarr"))
crops = vf.RandomCrops([case], (128, 128, 128), 100_000)
for batch in vf.DataLoader(crops, batch_size=8, pipeline=vf.Pipeline.nnunet(), device="cuda"):
    x, y = torch.from_dlpack(batch["image"]), torch.from_dlpack(batch["label"])
"""

from importlib.metadata import version as _version

from . import _libdevice, steps
from ._array import Array
from ._batch import Batch, Place
from ._case import Case
from ._collection import Collection
from ._datasets import Dataset, Grid, RandomCrops, WholeImages
from ._distributions import Distribution, around_one, choice, log_uniform, normal, uniform
from ._function import Crop, FunctionDataset
from ._intensities import Intensities
from ._loader import DataLoader
from ._options import OpenOptions
from ._pipeline import Pipeline
from ._predict import predict
from ._statistics import ChannelStatistics, CollectionStatistics
from ._step import Step
from ._volume import Volume

__version__ = _version("voxfeed")
__all__ = [
    "Array",
    "Batch",
    "Case",
    "ChannelStatistics",
    "Collection",
    "CollectionStatistics",
    "Crop",
    "DataLoader",
    "Dataset",
    "Distribution",
    "FunctionDataset",
    "Grid",
    "Intensities",
    "OpenOptions",
    "Pipeline",
    "Place",
    "RandomCrops",
    "Step",
    "Volume",
    "WholeImages",
    "around_one",
    "choice",
    "log_uniform",
    "normal",
    "predict",
    "steps",
    "uniform",
]

_libdevice.announce()
