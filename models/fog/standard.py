"""torchvision's Faster R-CNN, RetinaNet and FCOS, on the same encoder as our detector."""

from abc import abstractmethod
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import torch.nn.functional as F
from pydantic import Field, PositiveFloat, PositiveInt, validate_call
from torch import Tensor, nn
from torchvision.models import detection
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.image_list import ImageList
from torchvision.models.detection.retinanet import RetinaNetHead

from faintsight.core.batches import BoxTargets
from faintsight.models.fog.encoder import STRIDES
from faintsight.models.fog.geometry import ASPECT_RATIOS
from faintsight.models.fog.network import DetectionNetwork
from faintsight.models.fog.pyramid import CoarseLevels, Pyramid

CANDIDATES = 1000  # per image. The predictor applies NMS and the threshold, so torchvision's are switched off.
MIN_SCORE = 0.001
GROUPS = 32  # of the heads' GroupNorm
Width = Annotated[int, Field(gt=0, multiple_of=GROUPS)]


class IdentityTransform(nn.Module):
    """In place of torchvision's resizing and normalising, which the data and the encoder have done."""

    def forward(self, images: Tensor, targets: Any = None) -> tuple[ImageList, Any]:
        return ImageList(images, [(images.shape[2], images.shape[3])] * len(images)), targets

    def postprocess(self, detections: Any, *_: Any) -> Any:
        return detections


def _in_float32(outputs: Any) -> Any:
    """torchvision rounds anchors to the type of its heads' outputs, and bf16 would move them by pixels."""
    if isinstance(outputs, Tensor):
        return outputs.float()
    if isinstance(outputs, dict):
        return {name: _in_float32(value) for name, value in outputs.items()}
    return [_in_float32(value) for value in outputs]


class StandardDetector(DetectionNetwork):
    """One of torchvision's detectors on a feature pyramid of `width` channels.

    Args:
        anchor: the side of a level's smallest anchors, in strides of that level.
        coarse_levels: whether the pyramid goes on to strides 64 and 128, whose anchors cover large objects.
    """

    exportable = False
    takes_loss = False  # In training mode, torchvision's detectors give losses and no boxes.
    strides: tuple[int, ...] = STRIDES
    coarse: CoarseLevels = "from_pyramid"
    first_label = 0
    heads: tuple[str, ...] = ("head",)

    @validate_call
    def __init__(
        self, classes: PositiveInt, backbone: str, width: Width, anchor: PositiveFloat, coarse_levels: bool = False
    ) -> None:
        super().__init__()
        self.classes = classes
        pyramid = Pyramid(backbone, self.strides, width, self.coarse if coarse_levels else None)
        self.detector = self.assemble(pyramid, [anchor * stride for stride in pyramid.strides])
        self.detector.transform = IdentityTransform()
        for name in self.heads:
            self.detector.get_submodule(name).register_forward_hook(lambda _, __, outputs: _in_float32(outputs))

    @abstractmethod
    def assemble(self, pyramid: Pyramid, sides: list[float]) -> Any: ...

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        boxes, scores = (images.new_zeros(len(images), CANDIDATES, size) for size in (4, self.classes))
        for index, found in enumerate(self.detector(images)):
            count, labels = len(found["boxes"]), F.one_hot(found["labels"] - self.first_label, self.classes)
            boxes[index, :count], scores[index, :count] = found["boxes"], labels * found["scores"][:, None]
        return boxes, scores

    def learn(self, images: Tensor, targets: BoxTargets) -> tuple[dict[str, Tensor], list[Tensor]]:
        whole = targets.real & (targets.boxes[..., 2:] > targets.boxes[..., :2]).all(-1)
        listed = [
            {"boxes": boxes[kept], "labels": labels[kept] + self.first_label}
            for boxes, labels, kept in zip(targets.boxes, targets.labels, whole, strict=True)
        ]
        return {name.removeprefix("loss_"): term for name, term in self.detector(images, listed).items()}, []

    def load_pretrained(self, file: Path | None) -> None:
        self.detector.backbone.encoder.load_pretrained(file)


_ONE_STAGE = {"score_thresh": MIN_SCORE, "nms_thresh": 1.0, "detections_per_img": CANDIDATES, "topk_candidates": 500}


class RetinaNet(StandardDetector):
    def assemble(self, pyramid: Pyramid, sides: list[float]) -> Any:
        sizes = [tuple(side * 2 ** (step / 3) for step in range(3)) for side in sides]
        anchors = AnchorGenerator(sizes, [ASPECT_RATIOS] * len(sides))
        # GroupNorm as in torchvision's second version. Without it, the head is very slow to start learning.
        head = RetinaNetHead(pyramid.out_channels, 3 * len(ASPECT_RATIOS), self.classes, partial(nn.GroupNorm, GROUPS))
        return detection.RetinaNet(pyramid, self.classes, anchor_generator=anchors, head=head, **_ONE_STAGE)


class FCOS(StandardDetector):
    def assemble(self, pyramid: Pyramid, sides: list[float]) -> Any:
        anchors = AnchorGenerator([(side,) for side in sides], [(1.0,)] * len(sides))
        return detection.FCOS(pyramid, self.classes, anchor_generator=anchors, **_ONE_STAGE)


class FasterRCNN(StandardDetector):
    strides = (4, *STRIDES)
    coarse: CoarseLevels = "subsampled"
    first_label = 1  # 0 is the background.
    heads = ("rpn.head", "roi_heads.box_predictor")

    def assemble(self, pyramid: Pyramid, sides: list[float]) -> Any:
        return detection.FasterRCNN(
            pyramid,
            self.classes + 1,
            rpn_anchor_generator=AnchorGenerator([(side,) for side in sides], [ASPECT_RATIOS] * len(sides)),
            box_score_thresh=MIN_SCORE,
            box_nms_thresh=1.0,
            box_detections_per_img=CANDIDATES,
        )
