"""batchgeneratorsv2 with the transforms, crops and worker processes that nnU-Net v2 gives it.

It is spared some of nnU-Net's work. Cases are resampled linearly and not by cubic splines, they
stay in memory and are not compressed on a disk, and no labels are made for deep supervision.
"""

import math
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import nibabel
import numpy as np
import torch
from batchgenerators.dataloading.nondet_multi_threaded_augmenter import NonDetMultiThreadedAugmenter
from batchgeneratorsv2.transforms.intensity.brightness import MultiplicativeBrightnessTransform
from batchgeneratorsv2.transforms.intensity.contrast import BGContrast, ContrastTransform
from batchgeneratorsv2.transforms.intensity.gamma import GammaTransform
from batchgeneratorsv2.transforms.intensity.gaussian_noise import GaussianNoiseTransform
from batchgeneratorsv2.transforms.noise.gaussian_blur import GaussianBlurTransform
from batchgeneratorsv2.transforms.spatial.low_resolution import SimulateLowResolutionTransform
from batchgeneratorsv2.transforms.spatial.mirroring import MirrorTransform
from batchgeneratorsv2.transforms.spatial.spatial import SpatialTransform
from batchgeneratorsv2.transforms.utils.compose import ComposeTransforms
from batchgeneratorsv2.transforms.utils.random import RandomTransform
from batchgeneratorsv2.transforms.utils.remove_label import RemoveLabelTansform
from numpy.typing import NDArray
from timing import CENTRES, Prepared, Workload

ANGLE = math.radians(30)


@dataclass
class Case:
    image: NDArray[np.float32]
    label: NDArray[np.uint8]
    # A row of ZYX for each of some foreground voxels.
    centres: NDArray[np.int64]


def resampled(path: str, workload: Workload, mode: str) -> Any:
    scan = nibabel.as_closest_canonical(nibabel.load(path))
    lengths = np.multiply(scan.shape, scan.header.get_zooms()) / workload.spacing_xyz
    voxels = torch.from_numpy(np.array(np.asarray(scan.dataobj).T, np.float32, order="C"))
    shape = [round(length) for length in lengths[::-1]]
    return torch.nn.functional.interpolate(voxels[None, None], shape, mode=mode)[0, 0]


def preprocess(paths: list[str], workload: Workload) -> Case:
    image = workload.normalize(resampled(paths[0], workload, "trilinear"))
    label = resampled(paths[1], workload, "nearest-exact").to(torch.uint8).numpy()
    foreground = np.flatnonzero(label != 0)
    centres = np.unravel_index(foreground[:: len(foreground) // CENTRES + 1], label.shape)
    return Case(image.numpy(), label, np.stack(centres, axis=1))


def tuned_blur(side: int) -> Any:
    """The blur times two methods for each size of kernel. Done here, no worker has to repeat it."""
    blur = GaussianBlurTransform(p_per_channel=1, benchmark=True)
    for sigma in np.linspace(0.5, 1, 6):
        blur.blur_sigma = float(sigma)
        blur(image=torch.rand(1, side, side, side))
    blur.blur_sigma, blur.p_per_channel = (0.5, 1.0), 0.5
    return blur


def recipe(side: int) -> Any:
    spatial = SpatialTransform(
        (side,) * 3,
        patch_center_dist_from_border=0,
        random_crop=False,
        p_rotation=0.2,
        rotation=(-ANGLE, ANGLE),
        p_scaling=0.2,
        scaling=(0.7, 1.4),
        p_synchronize_scaling_across_axes=1,
        bg_style_seg_sampling=False,
        border_mode_seg="constant",
        padding_value_seg=-1,
    )
    factor, gamma = BGContrast((0.75, 1.25)), BGContrast((0.7, 1.5))
    each = {"synchronize_channels": False, "p_per_channel": 1}
    low_resolution = SimulateLowResolutionTransform(
        scale=(0.5, 1),
        synchronize_channels=False,
        synchronize_axes=True,
        ignore_axes=None,
        p_per_channel=0.5,
    )
    chances = [
        (GaussianNoiseTransform((0, 0.1), p_per_channel=1, synchronize_channels=True), 0.1),
        (tuned_blur(side), 0.2),
        (MultiplicativeBrightnessTransform(factor, **each), 0.15),
        (ContrastTransform(factor, preserve_range=True, **each), 0.15),
        (low_resolution, 0.25),
        (GammaTransform(gamma, p_invert_image=1, p_retain_stats=1, **each), 0.1),
        (GammaTransform(gamma, p_invert_image=0, p_retain_stats=1, **each), 0.3),
    ]
    intensity = [RandomTransform(step, apply_probability=chance) for step, chance in chances]
    return ComposeTransforms(
        [spatial, *intensity, MirrorTransform((0, 1, 2)), RemoveLabelTansform(-1, 0)]
    )


def padded_box(voxels: NDArray[Any], origin: NDArray[Any], side: int, fill: Any) -> Any:
    """The cube at `origin`, in the type of `fill`, which it has outside `voxels`."""
    box = np.full((side,) * 3, fill)
    first, end = np.maximum(origin, 0), np.minimum(origin + side, voxels.shape)
    box[tuple(map(slice, first - origin, end - origin))] = voxels[tuple(map(slice, first, end))]
    return torch.from_numpy(box[None])


@dataclass
class Batches:
    """What each worker runs."""

    workload: Workload
    cases: list[Case]
    transform: Any

    def set_thread_id(self, worker: int) -> None:
        self.random = np.random.default_rng(worker)
        torch.default_generator.manual_seed(worker)

    def sample(self) -> Any:
        case, side = self.cases[self.random.integers(len(self.cases))], self.workload.side
        # nnU-Net cuts a larger box, so that a rotated and shrunk crop finds real voxels in it.
        outer = int(side * (math.cos(ANGLE) + math.sin(ANGLE)) / 0.85)
        room = np.array(case.image.shape) - side
        lowest = np.minimum(room, 0) // 2 - (outer - side) // 2
        if len(case.centres) and self.random.random() < self.workload.foreground:
            origin = np.maximum(self.random.choice(case.centres) - outer // 2, lowest)
        else:
            origin = lowest + self.random.integers(np.maximum(room, 0) + 1)
        return self.transform(
            image=padded_box(case.image, origin, outer, np.float32(0)),
            segmentation=padded_box(case.label, origin, outer, np.int16(-1)),
        )

    def __next__(self) -> dict[str, Any]:
        with torch.no_grad():
            samples = [self.sample() for _ in range(self.workload.batch)]
        return {key: torch.stack([sample[key] for sample in samples]) for key in samples[0]}


def prepare(workload: Workload, deadline: float) -> Prepared:
    def in_time(paths: list[str]) -> Case | None:
        is_late = paths is not workload.cases[0] and time.perf_counter() > deadline
        return None if is_late else preprocess(paths, workload)

    with ThreadPoolExecutor(workload.cores) as pool:
        transform = pool.submit(recipe, workload.side)
        cases = [case for case in pool.map(in_time, workload.cases) if case]

    def batches() -> Iterator[tuple[Any, Any]]:
        augmenter = NonDetMultiThreadedAugmenter(
            Batches(workload, cases, transform.result()),
            transform=None,
            num_processes=workload.cores,
            num_cached=max(6, workload.cores // 2),
            pin_memory=workload.device != "cpu",
            wait_time=0.002,
        )
        for batch in augmenter:
            yield batch["image"], batch["segmentation"]

    return Prepared(len(cases), batches())
