"""A peer of benches/harness/contest.rs: `python PEER.py DEVICE`, with lines of JSON on stdin.

A task names a file of raw input, and the result replaces it. The input is already on the device
when a run is timed, and the run ends when the device has finished.
"""

import json
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass
class Contender:
    library: str
    versions: dict[str, str]
    run: Callable[[], Any]
    # What voxfeed compares, from what `run` returns.
    result: Callable[[Any], Array]


def times(run: Callable[[], Any], milliseconds: float) -> list[float]:
    samples: list[float] = []
    while sum(samples) <= milliseconds:
        start = time.perf_counter()
        run()
        samples.append(1e3 * (time.perf_counter() - start))
    return samples


def serve(contender_for: Callable[[dict[str, Any], Array, str], Contender | None]) -> None:
    contenders: dict[str, Contender] = {}
    for line in sys.stdin:
        message = json.loads(line)
        if "time" in message:
            print(json.dumps(times(contenders[message["time"]].run, message["for"])))
            continue
        batch = np.fromfile(message["path"], message["dtype"]).reshape(message["shape"])
        if contender := contender_for(message, batch, sys.argv[1]):
            contenders[contender.library] = contender
            contender.result(contender.run()).tofile(message["path"])
            print(json.dumps({"library": contender.library, "versions": contender.versions}))
        else:
            print(json.dumps({"library": None, "versions": {}}))
