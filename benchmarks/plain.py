"""The baseline: our networks in loops written the way public toolboxes write theirs.

Float32, eager, contiguous layout, images decoded at every step by one worker, the loss read back at
every step, prediction one image at a time, blobs by scikit-image. Each prints its result as JSON.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image, ImageDraw
from skimage import measure
from torch import nn
from torch.utils.data import DataLoader, Dataset

from benchmarks.workloads import FOG_NETWORK, FOG_VIEWS
from faintsight.callbacks import WARM_UP_STEPS
from faintsight.core.batches import BoxTargets, RequiredViews
from faintsight.models import registry
from faintsight.models.weights import read_weights

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Batches(Dataset[Any]):
    def __init__(self, crops: Any, size: int, count: int) -> None:
        self.crops, self.size, self.count = crops, size, count

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, step: int) -> Any:
        positions = range(step * self.size, (step + 1) * self.size)
        return self.crops[[(0, position, position % len(self.crops)) for position in positions]]


def loader(crops: Any, size: int, steps: int) -> DataLoader[Any]:
    return DataLoader(Batches(crops, size, steps), batch_size=None, num_workers=1, multiprocessing_context="fork")


def timed_loop(crops: Any, size: int, steps: int, step: Callable[[Any], float]) -> float:
    """Seconds per step, after the warm-up."""
    for number, batch in enumerate(loader(crops, size, steps)):
        step(batch)
        if number + 1 == WARM_UP_STEPS:
            started = time.perf_counter()
    return (time.perf_counter() - started) / (steps - WARM_UP_STEPS)


def descend(optimiser: torch.optim.Optimizer, loss: Any) -> float:
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    return float(loss.item())


def train_infrared(root: str, steps: int) -> float:
    from faintsight.datamodules.infrared.datamodule import InfraredDataModule
    from faintsight.models.infrared.loss import DiceFocal
    from faintsight.models.infrared.mfeu import MFEUNet

    data = InfraredDataModule(root, {"size": 256}, cache_mb=0)
    data.read(["train"])
    network, loss = MFEUNet([16, 32, 48, 64, 128, 128], side_outputs=2).to(DEVICE), DiceFocal(side_weight=0.3)
    optimiser = torch.optim.AdamW(network.parameters())

    def step(batch: Any) -> float:
        return descend(optimiser, sum(loss(network(batch.images.to(DEVICE)), batch.targets.to(DEVICE)).values()))

    return timed_loop(data.training_set(RequiredViews()), 16, steps, step)


def train_fog(root: str, steps: int, ablation: str = "none", score: bool = False) -> float:
    """All encoders learn together, and the high-resolution teacher reads its whole image."""
    from faintsight.datamodules.fog.datamodule import FogDataModule
    from faintsight.models.fog import transfer
    from faintsight.models.fog.network import FogDetector

    guided, enriched, textured = (ablation == "none" or name in ablation.split("_") for name in ("kg", "se", "ta"))
    data = FogDataModule(root, augment=FOG_VIEWS, cache_mb=0, disk_cache_mb=0)
    data.read()
    options = [(guided, enriched), *[(False, False)] * (guided + textured)]
    student, *teachers = (FogDetector(len(data.classes), *FOG_NETWORK, *own).to(DEVICE) for own in options)
    judge = transfer.Discriminator(student.encoder.channels[0]).to(DEVICE)
    optimiser = torch.optim.AdamW(nn.ModuleList([student, *teachers]).parameters())
    judging = torch.optim.Adam(judge.parameters())

    def step(batch: Any) -> float:
        foggy, targets = batch.foggy.to(DEVICE).float().contiguous(), BoxTargets(*(t.to(DEVICE) for t in batch.targets))
        terms, maps = student.learn(foggy, targets)
        loss = sum(terms.values())
        if guided:
            terms, clear = teachers[0].learn(batch.clear.to(DEVICE).float().contiguous(), targets)
            loss = loss + sum(terms.values()) + transfer.guidance(maps, clear)
        if textured:
            doubled = nn.functional.interpolate(foggy, scale_factor=2)
            terms, high = teachers[-1].learn(doubled, targets._replace(boxes=2 * targets.boxes))
            descend(
                judging, transfer.discriminator_loss(judge(maps[0].detach()), judge(high[0].detach()[..., ::2, ::2]))[0]
            )
            loss = loss + sum(terms.values()) + 0.05 * transfer.texture_loss(judge(maps[0]))
        return descend(optimiser, loss)

    seconds = timed_loop(data.training_set(RequiredViews(clear=guided)), 8, steps, step)
    for scene in data.main.splits["val"] + data.main.splits["test"] if score else []:
        detect(student.eval(), data.main.load(scene)[0], FOG_VIEWS["size"])
    return seconds


def loaded(checkpoint: str) -> nn.Module:
    card, state = read_weights(Path(checkpoint))
    network = registry.build(card).network.to(DEVICE, memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    network.load_state_dict(state)
    return network.eval()  # type: ignore[no-any-return]


@torch.no_grad()
def detect(network: nn.Module, image: np.ndarray, size: int) -> np.ndarray:
    from torchvision.ops import batched_nms

    scale = size / max(image.shape[:2])
    small = Image.fromarray(image).resize((round(image.shape[1] * scale), round(image.shape[0] * scale)))
    inputs = torch.from_numpy(np.array(small)).permute(2, 0, 1)[None].float().contiguous().to(DEVICE)
    boxes, scores = network(nn.functional.pad(inputs, (0, -small.width % 32, 0, -small.height % 32), value=114))
    places, labels = (scores[0] > 0.001).nonzero().T
    return np.asarray(
        boxes[0, places][batched_nms(boxes[0, places], scores[0, places, labels], labels, 0.6)[:300]].cpu() / scale
    )


@torch.no_grad()
def segment(network: nn.Module, pixels: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    """A frame's mask and its blobs."""
    frame, (height, width) = pixels.astype(np.float32), pixels.shape
    frame = np.pad((frame - frame.mean()) / frame.std(), ((0, -height % 32), (0, -width % 32)), "reflect")
    logits = network(torch.from_numpy(frame)[None, None].to(DEVICE))[0]
    mask = (logits[0, 0, :height, :width].sigmoid() > 0.5).cpu().numpy()
    return mask, measure.regionprops(measure.label(mask, connectivity=2))


def train_dnanet(root: str, lists: str, seconds: float) -> float:
    """The test IoU after this time, by BasicIRSTD's recipe: Adam at 5e-4, soft IoU, 16 crops of 256², 400 epochs."""
    from faintsight.datamodules.infrared.datamodule import InfraredDataModule
    from faintsight.models import create_model
    from faintsight.models.infrared.rivals.iou_losses import SoftIoU

    named: dict[str, Any] = {f"{split}_list": Path(lists, f"{split}.txt") for split in ("train", "test")}
    data = InfraredDataModule(root, {"size": 256, "on_target": 0.5}, val_fraction=0, cache_mb=0, **named)
    data.read()
    network = create_model("dnanet").network.to(DEVICE, memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    crops, loss, optimiser = data.training_set(RequiredViews()), SoftIoU(), torch.optim.Adam(network.parameters(), 5e-4)
    epoch, deadline = len(crops) // 16 + 1, time.perf_counter() + seconds
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimiser, [200 * epoch, 300 * epoch], 0.1)
    for batch in loader(crops, 16, 400 * epoch):
        descend(optimiser, sum(loss(network(batch.images.to(DEVICE)), batch.targets.to(DEVICE)).values()))
        schedule.step()
        if time.perf_counter() > deadline:
            break
    pairs = [(segment(network.eval(), frame)[0], mask) for frame, mask in map(data.main.load, data.main.splits["test"])]
    return float(sum((own & true).sum() for own, true in pairs) / sum((own | true).sum() for own, true in pairs))


def predict_infrared(checkpoint: str, source: str, output: str) -> float:
    """Writes what `command=predict` writes. Seconds per image, without start-up."""
    network, paths, started = loaded(checkpoint), sorted(Path(source).glob("*.png")), time.perf_counter()
    with Path(output, "targets.csv").open("w") as table:
        for path in paths:
            image = Image.open(path).convert("L")
            mask, regions = segment(network, np.array(image))
            Image.fromarray(mask * np.uint8(255)).save(Path(output, path.name))
            overlay = image.convert("RGB")
            for region in regions:
                print(path.name, *region.centroid, region.area, sep=",", file=table)
                ImageDraw.Draw(overlay).rectangle([region.bbox[index] for index in (1, 0, 3, 2)], outline="red")
            overlay.save(Path(output, f"{path.stem}.jpg"))
    return (time.perf_counter() - started) / len(paths)


def pd_fa(maps: list[np.ndarray], masks: list[np.ndarray], thresholds: np.ndarray) -> list[float]:
    """Pd at each threshold, then Fa at each."""
    found, false, targets = np.zeros(len(thresholds)), np.zeros(len(thresholds)), 0
    for scores, mask in zip(maps, masks, strict=True):
        for level, threshold in enumerate(thresholds):
            true = measure.regionprops(measure.label(mask, connectivity=2))
            blobs = measure.regionprops(measure.label(scores > threshold, connectivity=2))
            for target in true:
                for index, blob in enumerate(blobs):
                    if np.linalg.norm(np.subtract(blob.centroid, target.centroid)) < 3:
                        found[level] += 1
                        del blobs[index]
                        break
            false[level] += sum(blob.area for blob in blobs)
        targets += len(true)
    return [*found / targets, *false / sum(mask.size for mask in masks)]


if __name__ == "__main__":
    print(json.dumps({"seconds": globals()[sys.argv[1]](*json.loads(sys.argv[2]))}))
