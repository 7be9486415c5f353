"""The paper's head: three scales with three anchors each, and the losses of Eq. 1 to 5."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from faintsight.core.batches import BoxTargets
from faintsight.models.fog.encoder import STRIDES
from faintsight.models.fog.geometry import cells, centres_and_sizes, corners, flatten, in_ignored_region, iou
from faintsight.models.layers import PRIOR_LOGIT, ConvNorm

# YOLOv3's anchors, as width and height in pixels.
ANCHORS = (((10, 13), (16, 30), (33, 23)), ((30, 61), (62, 45), (59, 119)), ((116, 90), (156, 198), (373, 326)))
PER_CELL = 3
IGNORE_IOU = 0.5


class AnchorHead(nn.Module):
    """Each anchor predicts x, y, log width, log height, a confidence and the classes' logits."""

    anchors: Tensor

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.fields = 5 + classes
        self.register_buffer("anchors", torch.tensor(ANCHORS, dtype=torch.float32))
        self.towers = nn.ModuleList(
            nn.Sequential(ConvNorm(width, width, 3), nn.Conv2d(width, PER_CELL * self.fields, 1)) for _ in STRIDES
        )
        for tower in self.towers:
            nn.init.normal_(tower.get_parameter("1.weight"), std=0.01)
            nn.init.zeros_(tower.get_parameter("1.bias"))
            nn.init.constant_(tower.get_parameter("1.bias")[4 :: self.fields], PRIOR_LOGIT)

    def forward(self, maps: list[Tensor]) -> list[Tensor]:
        return [tower(level) for tower, level in zip(self.towers, maps, strict=True)]

    def _raw_and_boxes(self, levels: list[Tensor]) -> tuple[Tensor, Tensor]:
        """(B, 3A, fields) and (B, 3A, 4), with the anchors of a cell next to each other."""
        raw, (points, strides) = flatten(levels).unflatten(2, (PER_CELL, self.fields)), cells(levels)
        anchors = self.anchors[(strides[:, 0] > STRIDES[0]).long() + (strides[:, 0] > STRIDES[1]).long()]
        centres = points[:, None] + (raw[..., :2].sigmoid() - 0.5) * strides[:, None]
        return raw.flatten(1, 2), corners(centres, raw[..., 2:4].clamp(max=6).exp() * anchors).flatten(1, 2)

    def decode(self, levels: list[Tensor]) -> tuple[Tensor, Tensor]:
        raw, boxes = self._raw_and_boxes(levels)
        return boxes, raw[..., 4:5].sigmoid() * raw[..., 5:].softmax(-1)

    def _assign_anchors(self, levels: list[Tensor], boxes: Tensor) -> tuple[Tensor, Tensor]:
        """For (B, N, 4) objects, the slot of the best-fitting anchor and the four numbers it should predict."""
        centres, sizes = centres_and_sizes(boxes)
        anchors = self.anchors.flatten(0, 1)
        best = iou(corners(0 * sizes, sizes)[:, :, None], corners(0 * anchors, anchors)).argmax(2)
        slots, offsets, start = torch.zeros_like(best), torch.zeros_like(centres), 0
        for number, (level, stride) in enumerate(zip(levels, STRIDES, strict=True)):
            height, width = level.shape[-2:]
            place, here = centres / stride, best // PER_CELL == number
            column, row = place[..., 0].long().clamp(0, width - 1), place[..., 1].long().clamp(0, height - 1)
            slots = torch.where(here, (start + row * width + column) * PER_CELL + best % PER_CELL, slots)
            offsets = torch.where(here[..., None], place - torch.stack([column, row], dim=-1), offsets)
            start += height * width
        return slots, torch.cat([offsets, (sizes.clamp(min=1e-3) / anchors[best]).log()], dim=-1)

    def loss(self, levels: list[Tensor], targets: BoxTargets) -> dict[str, Tensor]:
        """Sums over cells, as the paper writes them, averaged over the batch."""
        raw, boxes = self._raw_and_boxes(levels)
        slots, wanted = self._assign_anchors(levels, targets.boxes)
        numbers = torch.where(targets.real, torch.arange(slots.shape[1], device=slots.device), -1)
        owners = slots.new_full(raw.shape[:2], -1).scatter_reduce_(1, slots, numbers, "amax")
        served = targets.real & (owners.gather(1, slots) == numbers)  # Of two objects in one slot, the later.
        own = raw.take_along_dim(slots[..., None], dim=1)

        frame_area = levels[0].shape[-2] * levels[0].shape[-1] * STRIDES[0] ** 2
        weights = 2 - centres_and_sizes(targets.boxes)[1].prod(-1) / frame_area
        box_errors = (torch.cat([own[..., :2].sigmoid(), own[..., 2:4]], dim=-1) - wanted).square().sum(-1)
        class_errors = F.cross_entropy(own[..., 5:].transpose(1, 2), targets.labels.clamp(min=0), reduction="none")

        near = ((iou(targets.boxes[:, :, None], boxes.detach()[:, None]) > IGNORE_IOU) & targets.real[..., None]).any(1)
        spared = near | in_ignored_region(targets, cells(levels)[0]).repeat_interleave(PER_CELL, dim=1)
        occupied = owners >= 0
        confidence_errors = (raw[..., 4].sigmoid() - occupied.float()).square() * (occupied | ~spared)
        terms = {"class": class_errors * served, "confidence": confidence_errors, "box": weights * box_errors * served}
        return {name: errors.sum() / len(raw) for name, errors in terms.items()}
