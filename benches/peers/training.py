"""PyTorch's layers, for benches/training: `python training.py DEVICE FOLDER`, with JSON lines.

All is eager and channels-last, with `cudnn.benchmark`. A GPU works in bf16, and the CPU in f32.
FOLDER holds raw f32: the noise that inputs repeat, a model's parameters, and the results.
"""

import json
import math
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count, pairwise
from pathlib import Path
from typing import Any

try:
    import numpy as np
    import torch
    from torch.nn import functional
except ModuleNotFoundError:
    sys.stdin.readline()
    print("null")
    sys.exit()

DEVICE, FOLDER = sys.argv[1], Path(sys.argv[2])
IS_ON_GPU = DEVICE != "cpu"
DTYPE = torch.bfloat16 if IS_ON_GPU else torch.float32

Task = dict[str, Any]
# One run. It gives the tensors that voxfeed's are compared with.
Run = Callable[[], list[Any]]


def read(name: str) -> Any:
    return torch.from_numpy(np.fromfile(FOLDER / name, np.float32)).to(DEVICE)


def noise(name: str, shape: list[int]) -> Any:
    period, size = read(name).to(DTYPE), math.prod(shape)
    return period.repeat(math.ceil(size / len(period)))[:size].view(shape)


def channels_last_noise(name: str, shape: list[int]) -> Any:
    return noise(name, [shape[0], *shape[2:], shape[1]]).permute(0, 4, 1, 2, 3)


def channels_last(tensor: Any) -> Any:
    """A copy. Unlike `contiguous`, it also marks a tensor of one channel as channels-last."""
    layout = torch.channels_last_3d if tensor.dim() == 5 else torch.contiguous_format
    return tensor.clone(memory_format=layout)


def autocast() -> Any:
    return torch.autocast("cuda", DTYPE, enabled=IS_ON_GPU)


def layer(task: Task) -> dict[str, Run]:
    inputs, outputs, kernels = task["shapes"]
    cells, weights = channels_last_noise("input", inputs), channels_last(noise("weights", kernels))
    gradient = channels_last_noise("gradient", outputs)
    # No bias, dilation, transposition, output padding or groups.
    options = (None, task["stride"], task["padding"], [1] * 3, False, [0] * 3, 1)
    if task["pass"] == "output":
        return {"PyTorch": lambda: [torch.ops.aten.convolution(cells, weights, *options)]}
    which = ["input", "weights"].index(task["pass"])
    mask, backward = [it == which for it in range(3)], torch.ops.aten.convolution_backward
    return {"PyTorch": lambda: [backward(gradient, cells, weights, *options, mask)[which]]}


def forward_and_backward(task: Task, forward: Callable[[Any, Iterator[Any]], Any]) -> Run:
    """`forward` takes voxfeed's parameters one by one, in the order of its model's fields."""
    shapes = task["parameters"]
    flat = read("parameters").split([math.prod(shape) for shape in shapes])
    parameters = [
        channels_last(values.view(shape)).requires_grad_()
        for values, shape in zip(flat, shapes, strict=True)
    ]
    cells = channels_last_noise("input", task["input"])
    leaves = [*parameters, cells.requires_grad_()] if task["task"] == "top" else parameters
    one = torch.ones((), dtype=DTYPE, device=DEVICE)

    def run() -> list[Any]:
        with autocast():
            output = forward(cells, iter(parameters))
        # The gradient of the output's sum.
        gradients = torch.autograd.grad(output, leaves, one.expand_as(output))
        planes = [it[:, :, task["plane"]] for it in gradients[len(parameters) :]]
        return [*gradients[: len(parameters)], *planes]

    return run


def top(task: Task) -> dict[str, Run]:
    def forward(cells: Any, parameters: Iterator[Any]) -> Any:
        for _ in range(2):
            cells = torch.conv3d(cells, next(parameters), next(parameters), padding=1).relu_()
        return cells

    return {"PyTorch": forward_and_backward(task, forward)}


def instance_norm(cells: Any, scale: Any, shift: Any) -> Any:
    return functional.instance_norm(cells, weight=scale, bias=shift)


def norm_by_sample(cells: Any, scale: Any, shift: Any) -> Any:
    """An instance norm that stays channels-last, which PyTorch's own does not."""
    each = (functional.batch_norm(it, None, None, scale, shift, True) for it in cells.split(1))
    return torch.cat(list(each))


def unet(task: Task) -> dict[str, Run]:
    def with_norm(norm: Callable[[Any, Any, Any], Any]) -> Run:
        def forward(cells: Any, parameters: Iterator[Any]) -> Any:
            def pair() -> tuple[Any, Any]:
                return next(parameters), next(parameters)

            def stage(cells: Any, first_stride: int) -> Any:
                for stride in [first_stride, 1]:
                    cells = torch.conv3d(cells, *pair(), stride, 1)
                    cells = functional.leaky_relu_(norm(cells, *pair()), 0.01)
                return cells

            cells, skips = stage(cells, 1), []
            for _ in task["channels"][1:]:
                skips.append(cells)
                cells = stage(cells, 2)
            while skips:
                cells = torch.conv_transpose3d(cells, *pair(), 2)
                cells = stage(torch.cat([cells, skips.pop()], 1), 1)
            return torch.conv3d(cells, *pair())

        return forward_and_backward(task, forward)

    return {
        "PyTorch": with_norm(instance_norm),
        "PyTorch, batch norm on each sample": with_norm(norm_by_sample),
    }


@dataclass
class Preset:
    """As in examples/fiber_trainer/src/preset.rs. Its learn/ has what `Learner` mirrors."""

    samples: int
    crop: list[int]
    tip: int
    planes: int
    channels: list[int]
    slice_features: int
    hidden: int


PRESETS = {
    "tiny": Preset(16, [32, 24, 24], 8, 10, [8, 16, 32], 64, 128),
    "full": Preset(32, [144, 104, 104], 72, 35, [32, 64, 128], 128, 512),
}


class Learner:
    """The fiber trainer's model, loss and update, on one fixed batch."""

    def __init__(self, preset: Preset) -> None:
        self.preset, self.centre = preset, (preset.crop[1] - 1) / 2
        self.slices, rows, columns = (math.ceil(length / 8) for length in preset.crop)
        bell = torch.exp(-0.5 * ((8 * torch.arange(rows) - self.centre) / 20) ** 2)
        focus = torch.outer(bell, bell)[..., None]
        focus *= min(1, 1024 / (preset.channels[-1] * focus.sum()))
        self.focus = focus.to(DEVICE, DTYPE)
        ahead = 2 * torch.arange(1, preset.planes + 1, device=DEVICE)
        self.scales = 1 + ahead[:, None] / 10
        self.plane_starts = (preset.tip + ahead) * preset.crop[1] * preset.crop[2]

        shapes = [[outputs, inputs, 3, 3, 3] for inputs, outputs in pairwise([1, *preset.channels])]
        shapes += [
            [preset.slice_features, rows * columns * preset.channels[-1]],
            [preset.hidden, self.slices * preset.slice_features],
            [3 * preset.planes, preset.hidden],
        ]
        self.weights = [
            channels_last(it.to(DEVICE)).requires_grad_()
            for shape in shapes
            for it in [torch.randn(shape) / math.sqrt(math.prod(shape[1:])), torch.zeros(shape[0])]
        ]
        self.average = [it.detach().clone() for it in self.weights]
        self.adam = torch.optim.AdamW(self.weights, 1e-4, eps=1e-8, weight_decay=1e-4, fused=True)
        self.steps = count()

        self.crops = channels_last_noise("input", [preset.samples, 1, *preset.crop])
        self.truth = 3 * torch.randn(preset.samples, preset.planes, 2, device=DEVICE)
        self.is_valid = (torch.rand(preset.samples, preset.planes, device=DEVICE) < 0.9).float()
        self.neighbours = (self.crops > 2).flatten(1).byte()

    def predict(self) -> tuple[Any, Any]:
        """The offsets and the hazards."""
        weights, samples, cells = iter(self.weights), self.preset.samples, self.crops
        with autocast():
            for _ in self.preset.channels:
                cells = torch.conv3d(cells, next(weights), next(weights), 2, 1).relu_()
            features = cells.permute(0, 2, 3, 4, 1) * self.focus
            for rows in [samples * self.slices, samples]:
                features = features.reshape(rows, -1)
                features = functional.linear(features, next(weights), next(weights)).relu_()
        heads = functional.linear(features.float(), *weights).view(samples, -1, 3)
        return (heads[..., :2] * self.scales / self.centre).tanh() * self.centre, heads[..., 2]

    def losses(self, offsets: Any, hazards: Any) -> list[Any]:
        with torch.no_grad():
            is_astray = (offsets - self.truth).square().sum(2) > 4**2
            row, column = (offsets + self.centre).round().long().unbind(2)
            at = self.plane_starts + row * self.preset.crop[2] + column
            touches = self.neighbours.gather(1, at.clamp_(0, self.neighbours.shape[1] - 1))
            fails = torch.logical_or(is_astray, touches) * self.is_valid
            counted = (fails.cumsum(1) - fails < 0.5) * self.is_valid
            crossed = self.is_valid.sum().clamp_min(1)
        smooth = functional.smooth_l1_loss(offsets, self.truth, reduction="none")
        surprise = functional.binary_cross_entropy_with_logits(
            hazards, fails, counted, reduction="sum"
        )
        return [(smooth * self.is_valid[..., None]).sum() / crossed, surprise / crossed]

    def step(self) -> list[Any]:
        offsets, hazards = self.losses(*self.predict())
        self.adam.zero_grad()
        (offsets + 0.5 * hazards).backward()
        norm = torch.nn.utils.clip_grad_norm_(self.weights, 5, foreach=True)
        self.adam.step()
        step = next(self.steps)
        with torch.no_grad():
            decay = min(0.999, (step + 1) / (step + 10))
            torch._foreach_lerp_(self.average, self.weights, 1 - decay)
            figures = torch.stack([offsets, hazards, norm]).cpu()
        if not figures.isfinite().all():
            raise ArithmeticError(f"the losses and the gradients' norm are {figures}")
        return [figures]


def update(task: Task) -> dict[str, Run]:
    return {"PyTorch": Learner(PRESETS[task["preset"]]).step}


def wait() -> None:
    if IS_ON_GPU:
        torch.cuda.synchronize()


def milliseconds(run: Run, runs: int) -> float:
    wait()
    start = time.perf_counter()
    for _ in range(runs):
        run()
    wait()
    return 1e3 * (time.perf_counter() - start)


def save(name: str, results: list[Any], task: Task) -> None:
    values = torch.cat([it.flatten() for it in results])
    if "compared" in task:
        number, step = task["compared"]
        values = values[torch.arange(number, device=DEVICE) * step % len(values)]
    values.float().cpu().numpy().tofile(FOLDER / name)


def main() -> None:
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    if IS_ON_GPU:
        torch.cuda.set_device(DEVICE)
    tasks = {"layer": layer, "top": top, "unet": unet, "update": update}
    rivals: dict[str, Run] = {}
    for line in sys.stdin:
        task = json.loads(line)
        answer: Any
        if not task:
            answer = {"torch": torch.__version__, "cuDNN": str(torch.backends.cudnn.version())}
        elif "time" in task:
            answer = milliseconds(rivals[task["time"]], task["runs"])
        else:
            rivals, answer = tasks[task["task"]](task), []
            for name, run in rivals.items():
                answer.append({"name": name, "first_ms": milliseconds(run, 1)})
                save(name, run(), task)
        print(json.dumps(answer))


if __name__ == "__main__":
    main()
