"""voxfeed's Python package with default settings, as benches/collections/ours.rs has it in Rust."""

import time
from pathlib import Path

import torch
import voxfeed as vf
from timing import Prepared, Workload

# An epoch that no run finishes.
ENDLESS = 1 << 40


def prepare(workload: Workload, deadline: float) -> Prepared:
    images, labels = (Path(path).with_name("*.nii.gz") for path in workload.cases[0])
    low, high = workload.window
    cases = vf.Collection(images, labels).with_spacing(workload.spacing_xyz[::-1])
    cases = cases.normalized(vf.Intensities.fixed(workload.mean, workload.std, low=low, high=high))
    shape = [workload.side] * 3
    crops = vf.RandomCrops(cases, shape, ENDLESS, weights="equally", foreground=workload.foreground)
    pipeline = vf.Pipeline.nnunet()
    batches = iter(vf.DataLoader(crops, workload.batch, pipeline=pipeline, device=workload.device))
    seen = {place.case for place in next(batches).data}
    first_batch_at = time.perf_counter()
    while len(seen) < len(cases) and time.perf_counter() < deadline:
        seen.update(place.case for place in next(batches).data)
    pairs = ((torch.from_dlpack(it["image"]), torch.from_dlpack(it["label"])) for it in batches)
    return Prepared(len(seen), pairs, first_batch_at)
