"""The contenders of benches/collections in Python: `python main.py TASK.json ANSWER.json`.

A process does one task, so that a peer starts cold and cannot harm another. The answer is null if
the peer is not installed.
"""

import json
import multiprocessing
import os
import signal
import sys
import traceback
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

PACKAGES = {
    "check": ["monai"],
    "monai-cpu": ["monai"],
    "monai-gpu": ["monai"],
    "nnunet": ["batchgenerators", "batchgeneratorsv2"],
    "python": ["voxfeed"],
}
# MONAI imports these if it finds them, which takes long and serves nothing here.
UNUSED = ["onnx", "onnxruntime", "tensorboard", "torchvision", "transformers"]


def answer(task: dict[str, Any]) -> dict[str, Any] | None:
    packages = ["torch", "nibabel", *PACKAGES[task["name"]]]
    if not all(map(find_spec, packages)):
        return None
    modules: dict[str, Any] = sys.modules
    modules.update(dict.fromkeys(UNUSED))
    # Huge pages make large tensors cheaper to fill, and a process that holds them cheaper to fork.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    # Workers share the cached cases only if they are forked.
    multiprocessing.set_start_method("fork")

    if task["name"] == "check":
        from reference import compare

        result = compare(task)
    else:
        from timing import Workload, measure

        if task["name"] == "nnunet":
            from with_nnunet import prepare
        elif task["name"] == "python":
            from with_voxfeed import prepare
        else:
            from with_monai import prepare
        result = measure(Workload(**task), prepare)
    return result | {"versions": {name: version(name) for name in packages}}


def main() -> None:
    status = 0
    try:
        task, output = map(Path, sys.argv[1:])
        output.write_text(json.dumps(answer(json.loads(task.read_text()))))
    except Exception:  # noqa: BLE001 (the workers must end whatever has failed)
        traceback.print_exc()
        status = 1
    # The loaders are endless, and take many seconds to shut down in good order.
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    for worker in multiprocessing.active_children():
        worker.kill()
    sys.stdout.flush()
    os._exit(status)


if __name__ == "__main__":
    main()
