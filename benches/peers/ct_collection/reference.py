"""How far voxfeed's resampled copies of one case lie from MONAI's."""

from typing import Any

import numpy as np
import torch
from monai import transforms


def on_grid(scan: Any, ratios: Any, mode: str) -> Any:
    """`scan` in voxels that are `ratios` times as long. Both grids start at the same corner."""
    zoom = np.diag([*ratios, 1.0])
    zoom[:3, 3] = (ratios - 1) / 2
    shape = np.floor(scan.shape[1:] / ratios + 0.5).astype(int).tolist()
    resample = transforms.SpatialResample(mode, "border")
    return resample(scan, scan.affine @ torch.from_numpy(zoom), shape).as_tensor()[0]


def antialiased(scan: Any, ratios: Any) -> Any:
    """MONAI has no tent filter, and PyTorch has one only in 2D, so each axis takes its turn."""
    voxels = scan.as_tensor()
    for ratio in ratios[::-1]:
        voxels = torch.nn.functional.interpolate(
            voxels, scale_factor=(1.0, 1 / ratio), mode="bilinear", antialias=True
        )
        voxels = voxels.movedim(3, 1).contiguous()
    return voxels[0]


def compare(task: dict[str, Any]) -> dict[str, Any]:
    load = transforms.LoadImage(reader="NibabelReader", ensure_channel_first=True)
    image, label = (transforms.Orientation("RAS", labels=None)(load(it)) for it in task["case"])
    differences = []
    for copy in task["copies"]:
        ratios = np.array(copy["spacing_xyz"]) / image.pixdim.numpy()
        ids = on_grid(label, ratios, "nearest").numpy().T
        assert list(ids.shape) == copy["shape"], f"MONAI has {ids.shape}, not {copy['shape']}"
        shrinks = ratios.max() > 1
        values = antialiased(image, ratios) if shrinks else on_grid(image, ratios, "bilinear")
        theirs = values.numpy().T
        # PyTorch rounds a length down, so its result may lack the last voxel.
        ours = np.fromfile(copy["image"], np.float32).reshape(ids.shape)
        ours = ours[tuple(map(slice, theirs.shape))]
        other_ids = np.fromfile(copy["label"], np.int32).reshape(ids.shape) != ids
        differences.append(
            {
                "largest_difference": float(np.abs(ours - theirs).max()),
                "share_of_other_ids": float(other_ids.sum() / np.count_nonzero(ids)),
            }
        )
    return {"differences": differences}
