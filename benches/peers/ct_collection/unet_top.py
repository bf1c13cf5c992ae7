"""The model that is trained behind each loader: the top of a U-Net, as in benches/training."""

from collections.abc import Callable
from typing import Any

import torch
from torch import nn

CHANNELS = 32


def make_update(device: Any) -> Callable[[Any], None]:
    """Two 3³ convolutions with ReLU, forward and backward in bf16, and a step of the optimiser."""
    torch.backends.cudnn.benchmark = True
    layers = [nn.Conv3d(CHANNELS, CHANNELS, 3, padding=1) for _ in range(2)]
    model = nn.Sequential(layers[0], nn.ReLU(True), layers[1], nn.ReLU(True))
    model.to(device, memory_format=torch.channels_last_3d)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-6)

    def update(image: Any) -> None:
        # The image stands for each of the channels that a first layer would give.
        cells = image.to(torch.bfloat16).expand(-1, CHANNELS, -1, -1, -1)
        cells = cells.contiguous(memory_format=torch.channels_last_3d).requires_grad_()
        with torch.autocast(device.type, torch.bfloat16):
            output = model(cells)
        output.backward(output.new_full((), 1 / output.numel()).expand_as(output))
        optimizer.step()
        optimizer.zero_grad()

    return update
