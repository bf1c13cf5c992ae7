"""MONAI's `CacheDataset`: in host memory behind worker processes, or on the GPU behind a thread.

It follows MONAI's guide to fast training: the cache is not copied, it holds the crops' centres,
and no metadata is tracked. It is also spared some of nnU-Net's work. A crop is rotated within
its own box, a rotation and a scaling always come together, and labels take the nearest voxel.
"""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from monai import data, transforms
from timing import CENTRES, Prepared, Workload

BOTH = ["image", "label"]


class Preparation(transforms.Transform):  # type: ignore[misc]
    """What is cached. It skips the cases that are reached after the deadline."""

    def __init__(self, workload: Workload, device: str, deadline: float) -> None:
        self.workload, self.deadline = workload, deadline
        self.done: list[int] = []
        # The GPU takes one case at a time anyway, and many at once would fragment its memory.
        self.turn = nullcontext() if device == "cpu" else threading.Lock()
        self.load = transforms.LoadImaged(
            BOTH, reader="NibabelReader", dtype=None, ensure_channel_first=True
        )
        self.resample = transforms.Compose(
            [
                transforms.ToDeviced(BOTH, device),
                transforms.Orientationd(BOTH, "RAS", labels=None),
                transforms.Spacingd(
                    BOTH, workload.spacing_xyz, mode=["bilinear", "nearest"], dtype=np.float32
                ),
                transforms.SpatialPadd(BOTH, [workload.side] * 3),
            ]
        )

    def __call__(self, case: dict[str, Any]) -> dict[str, Any]:
        if self.done and time.perf_counter() > self.deadline:
            return {}
        loaded = self.load(case)
        with self.turn:
            resampled = self.resample(loaded, threading=True)
            image = self.workload.normalize(resampled["image"].as_tensor())
            label = resampled["label"].as_tensor().to(torch.uint8).contiguous()
            # `FgBgToIndicesd` would keep eight bytes for every voxel.
            foreground = label.flatten().nonzero()[:, 0]
            foreground = foreground[:: len(foreground) // CENTRES + 1].cpu().numpy().copy()
        anywhere = np.random.default_rng(case["number"]).integers(label.numel(), size=CENTRES)
        self.done.append(case["number"])
        return {"image": image, "label": label, "foreground": foreground, "anywhere": anywhere}


class Noise(transforms.RandomizableTransform):  # type: ignore[misc]
    """`RandGaussianNoised` would draw on the host, and in double precision."""

    def __call__(self, sample: dict[str, Any]) -> dict[str, Any]:
        if self.R.random() >= self.prob:
            return sample
        noise = torch.randn_like(sample["image"]).mul_(self.R.uniform(0, 0.1))
        return sample | {"image": noise.add_(sample["image"])}


def recipe(workload: Workload, device: str) -> list[Any]:
    shape = [workload.side] * 3
    affine = transforms.RandAffined(
        BOTH,
        spatial_size=shape,
        # nnU-Net rotates with a chance of 0.2, and scales with a chance of 0.2.
        prob=0.36,
        rotate_range=[math.radians(30)] * 3,
        scale_range=[(-0.3, 0.4)] * 3,
        mode=["bilinear", "nearest"],
        padding_mode="zeros",
        cache_grid=True,
        device=torch.device(device),
    )
    affine.rand_affine.resampler.dtype = torch.float32
    sigma, gamma = (0.5, 1.0), (0.7, 1.5)
    return [
        transforms.RandCropByPosNegLabeld(
            BOTH,
            "label",
            shape,
            pos=workload.foreground,
            neg=1 - workload.foreground,
            fg_indices_key="foreground",
            bg_indices_key="anywhere",
        ),
        affine,
        Noise(prob=0.1),
        transforms.RandGaussianSmoothd("image", sigma, sigma, sigma, prob=0.1),
        transforms.RandScaleIntensityd("image", 0.25, prob=0.15),
        transforms.RandScaleIntensityFixedMeand("image", 0.25, preserve_range=True, prob=0.15),
        transforms.RandSimulateLowResolutiond("image", prob=0.125, zoom_range=(0.5, 1.0)),
        transforms.RandAdjustContrastd("image", 0.1, gamma, invert_image=True, retain_stats=True),
        transforms.RandAdjustContrastd("image", 0.3, gamma, retain_stats=True),
        transforms.CastToTyped("label", torch.uint8),
        *(transforms.RandFlipd(BOTH, 0.5, axis) for axis in range(3)),
    ]


def prepare(workload: Workload, deadline: float) -> Prepared:
    is_resident = workload.name == "monai-gpu"
    device = workload.device if is_resident else "cpu"
    preparation = Preparation(workload, device, deadline)
    dataset = data.CacheDataset(
        [{"number": n, "image": x, "label": y} for n, (x, y) in enumerate(workload.cases)],
        transforms.Compose([preparation, *recipe(workload, device)]),
        num_workers=workload.cores,
        progress=False,
        copy_cache=False,
    )
    data.set_track_meta(False)

    def order() -> Iterator[int]:
        while True:
            yield from np.random.default_rng().permutation(preparation.done).tolist()

    def batches() -> Iterator[tuple[Any, Any]]:
        options = {"batch_size": workload.batch, "sampler": order()}
        if is_resident:
            loader = data.ThreadDataLoader(dataset, buffer_size=4, **options)
        else:
            pins = workload.device != "cpu"
            loader = data.DataLoader(
                dataset, num_workers=workload.cores, pin_memory=pins, in_order=False, **options
            )
        for batch in loader:
            yield batch["image"], batch["label"]

    return Prepared(len(preparation.done), batches())
