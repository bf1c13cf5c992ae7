"""Trains a 3D U-Net in PyTorch on a folder of CT scans, and segments a scan that it has not seen.

python train_unet.py 'images/*.nii.gz' 'labels/*.nii.gz' --classes 3 --output run

It resumes from run/checkpoint.pt, and torchrun starts it on several GPUs.
"""

import argparse
import os
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
import voxfeed as vf
from torch import distributed, nn

SAVE_EVERY = 100


def stage(inputs: int, outputs: int, stride: int = 1) -> Any:
    return nn.Sequential(
        *(nn.Conv3d(inputs, outputs, 3, stride, 1), nn.BatchNorm3d(outputs), nn.LeakyReLU()),
        *(nn.Conv3d(outputs, outputs, 3, 1, 1), nn.BatchNorm3d(outputs), nn.LeakyReLU()),
    )


class UNet(nn.Module):  # type: ignore[misc]
    def __init__(self, channels: int, classes: int, widths: list[int]) -> None:
        super().__init__()
        self.top, self.head = stage(channels, widths[0]), nn.Conv3d(widths[0], classes, 1)
        self.downs = nn.ModuleList(stage(fine, coarse, 2) for fine, coarse in pairwise(widths))
        pairs = list(pairwise(reversed(widths)))
        self.ups = nn.ModuleList(nn.ConvTranspose3d(coarse, fine, 2, 2) for coarse, fine in pairs)
        self.merges = nn.ModuleList(stage(2 * fine, fine) for _, fine in pairs)

    def forward(self, image: Any) -> Any:
        skips = [self.top(image)]
        for down in self.downs:
            skips.append(down(skips[-1]))
        features = skips.pop()
        for up, merge in zip(self.ups, self.merges):
            features = merge(torch.cat([up(features), skips.pop()], 1))
        return self.head(features)


def logits_of(model: Any, batch: vf.Batch) -> Any:
    image = torch.from_dlpack(batch["image"])
    with torch.autocast("cuda", torch.bfloat16, enabled=image.is_cuda):
        return model(image).float()


def overlaps(chances: Any, ids: Any) -> Any:
    """The numerator and the denominator of each class's Dice score, without the background."""
    truth = ids == torch.arange(chances.shape[1], device=ids.device).view(1, -1, 1, 1, 1)
    sums = [(2 * chances * truth).sum((0, 2, 3, 4)), (chances + truth).sum((0, 2, 3, 4))]
    return torch.stack(sums)[:, 1:]


def loss_of(logits: Any, ids: Any) -> Any:
    shared, total = overlaps(logits.softmax(1), ids)
    dice = (shared / (total + 1)).mean()
    return nn.functional.cross_entropy(logits, ids[:, 0].long()) + 1 - dice


def train(model: Any, loader: vf.DataLoader, checkpoint: Path, is_first_rank: bool) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    schedule = torch.optim.lr_scheduler.PolynomialLR(optimizer, len(loader), power=0.9)
    parts = {"model": model, "optimizer": optimizer, "schedule": schedule, "loader": loader}
    if checkpoint.exists():
        for name, state in torch.load(checkpoint, loader.device).items():
            parts[name].load_state_dict(state)
    replica = nn.parallel.DistributedDataParallel(model) if distributed.is_initialized() else model

    for step, batch in enumerate(loader, schedule.last_epoch + 1):
        loss = loss_of(logits_of(replica, batch), torch.from_dlpack(batch["label"]))
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
        if is_first_rank and (step in (1, len(loader)) or step % SAVE_EVERY == 0):
            print(f"step {step} of {len(loader)}: loss {loss.item():.3f}", flush=True)
            draft = checkpoint.with_suffix(".draft")
            torch.save({name: part.state_dict() for name, part in parts.items()}, draft)
            draft.replace(checkpoint)


def dice_scores(model: Any, tiles: vf.DataLoader) -> list[float]:
    sums: Any = 0
    for batch in tiles:
        logits = logits_of(model, batch)
        chosen = torch.zeros_like(logits).scatter_(1, logits.argmax(1, keepdim=True), 1)
        sums += overlaps(chosen, torch.from_dlpack(batch["label"]))
    return [round(score, 3) for score in (sums[0] / sums[1]).tolist()]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("images", help="a quoted pattern")
    parser.add_argument("labels", help="a quoted pattern, whose files have the images' names")
    parser.add_argument("--classes", type=int, required=True, help="the background counts too")
    parser.add_argument("--output", type=Path, default=Path("run"))
    parser.add_argument("--samples", type=int, default=4000, help="crops on all ranks together")
    parser.add_argument("--batch", type=int, default=2)
    parser.add_argument("--side", type=int, default=128, help="of a crop; a multiple of 8")
    parser.add_argument("--width", type=int, default=32, help="the channels of the top level")
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    device, local_rank = "cpu", int(os.environ.get("LOCAL_RANK", "0"))
    if torch.cuda.is_available():
        torch.cuda.set_device(device := f"cuda:{local_rank}")
    if "RANK" in os.environ:
        distributed.init_process_group("gloo" if device == "cpu" else "nccl")
    is_first_rank = os.environ.get("RANK", "0") == "0"
    arguments.output.mkdir(parents=True, exist_ok=True)

    training, validation = vf.Collection(arguments.images, arguments.labels).fold(0, 5)
    statistics = vf.CollectionStatistics.of(training, mask="label", device=device)
    training, validation = (
        cases.with_spacing(statistics.median_spacing).normalized(statistics.ct_normalization())
        for cases in (training, validation)
    )

    shape, widths = [arguments.side] * 3, [arguments.width << level for level in range(4)]
    crops = vf.RandomCrops(training, shape, arguments.samples, weights="equally", foreground=1 / 3)
    loader = vf.DataLoader(crops, arguments.batch, pipeline=vf.Pipeline.nnunet(), device=device)
    torch.manual_seed(0)
    model = UNet(len(statistics.channels), arguments.classes, widths)
    model.to(device, memory_format=torch.channels_last_3d)
    train(model, loader, arguments.output / "checkpoint.pt", is_first_rank)
    if distributed.is_initialized():
        distributed.destroy_process_group()
    if not is_first_rank:
        return

    model.eval()
    with torch.no_grad():
        tiles = vf.DataLoader(vf.Grid(validation, shape), 2, device=device, rank=0, world=1)
        print(f"Dice of each class on {len(validation)} other scans: {dice_scores(model, tiles)}")
        vf.predict(
            lambda batch: logits_of(model, batch),
            validation[0],
            arguments.output / "prediction.nii.gz",
            shape,
            values="argmax",
            device=device,
            rank=0,
            world=1,
        )


if __name__ == "__main__":
    main()
