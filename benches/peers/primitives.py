"""The peers of benches/primitives."""

from importlib.metadata import version
from typing import Any

import numpy as np
from contest import Array, Contender, serve


def with_torch(task: str, values: Array, device: str) -> Contender:
    import torch

    resident = torch.from_numpy(values.view(np.int32).ravel()).to(device)
    sums = torch.empty_like(resident)

    def run() -> Any:
        if task == "scan":
            found = torch.cumsum(resident, 0, dtype=torch.int32, out=sums)
        else:
            found = torch.nonzero(resident)
        torch.cuda.synchronize()
        return found

    name = "torch.cumsum" if task == "scan" else "torch.nonzero"
    versions = {"torch": torch.__version__}
    return Contender(name, versions, run, lambda found: found.cpu().numpy().astype(np.uint32))


def with_cupy(mask: Array, device: str) -> Contender:
    import cupy
    from cupyx.scipy import ndimage

    gpu = cupy.cuda.Device(int(device.removeprefix("cuda:")))
    gpu.use()
    resident = cupy.asarray(mask.view(bool))

    def run() -> Any:
        labels, _ = ndimage.label(resident)
        gpu.synchronize()
        return labels

    return Contender("CuPy", {"cupy": cupy.__version__}, run, cupy.asnumpy)


def with_cc3d(mask: Array) -> Contender:
    import cc3d

    name = "connected-components-3d"
    return Contender(
        name,
        {name: version(name)},
        lambda: cc3d.connected_components(mask.view(bool), connectivity=6),
        lambda labels: labels.astype(np.uint32),
    )


def with_skimage(field: Array, level: float) -> Contender:
    from skimage import measure

    return Contender(
        "scikit-image",
        {"scikit-image": version("scikit-image")},
        lambda: measure.marching_cubes(field, level),
        lambda mesh: np.array([measure.mesh_surface_area(mesh[0].astype(float), mesh[1])]),
    )


def contender_for(message: dict[str, Any], batch: Array, device: str) -> Contender | None:
    task, values = message["task"], batch[0, 0]
    if task == "mesh":
        return with_skimage(values, message["level"])
    if task == "components":
        return with_cc3d(values) if device == "cpu" else with_cupy(values, device)
    return None if device == "cpu" else with_torch(task, values, device)


if __name__ == "__main__":
    serve(contender_for)
