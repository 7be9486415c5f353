"""A detector of the transformers library as a detection network."""

import json
from typing import Any

import timm
import torch
import torch.nn.functional as F
from pydantic import NonNegativeInt, PositiveInt, validate_call
from torch import Tensor

from faintsight.core.batches import BoxTargets
from faintsight.core.errors import UserError
from faintsight.models.fog.geometry import centres_and_sizes, corners
from faintsight.models.fog.network import DetectionNetwork

KINDS = ("detr", "conditional_detr", "deformable_detr", "rt_detr", "rt_detr_v2", "d_fine")
BACKBONES = ("timm_backbone", "resnet", "rt_detr_resnet", "hgnet_v2", "swin", "convnext")


def parsed_config(text: str) -> Any:
    """A transformers config that names nothing to download or import. The text may come from anyone's weights."""
    from transformers import CONFIG_MAPPING

    def harmless(section: dict[str, Any]) -> dict[str, Any]:
        named = ("auto_map", "attn_implementation", "experts_implementation", "quantization_config")
        kept = {key: value for key, value in section.items() if not key.startswith("_") and key not in named}
        if (backbone := kept.get("backbone")) and not timm.is_model(backbone):
            raise UserError(f"The detector's backbone {backbone} is no model of timm. Choose another detector.")
        return kept | ({"use_pretrained_backbone": False} if "use_pretrained_backbone" in kept else {})

    values = json.loads(text, object_hook=harmless)
    kind, backbone = values.get("model_type"), (values.get("backbone_config") or {}).get("model_type", BACKBONES[0])
    if kind not in KINDS or backbone not in BACKBONES:
        own = kind if kind not in KINDS else f"{kind} on {backbone}"
        raise UserError(f"A {own} model cannot be used as a detector. Choose one of the kinds {', '.join(KINDS)}.")
    return CONFIG_MAPPING[kind].from_dict(values)


class ReadyDetector(DetectionNetwork):
    """It keeps its whole classifier. A class is one or several of that's outputs, and is trained as the first.

    Args:
        config: transformers' config, as JSON.
        outputs: for each class, its outputs. One that has none is never found.
        mean, deviation: of the RGB channels in [0, 255].
        stretched_to: the height and width of a detector that was trained on images of one shape.
    """

    exportable = False
    takes_loss = False
    multiple = 1  # Its boxes are relative to the whole input, and padding would shift them.
    membership: Tensor

    @validate_call
    def __init__(
        self,
        classes: PositiveInt,
        config: str | None = None,
        outputs: list[list[NonNegativeInt]] | None = None,
        mean: tuple[float, float, float] = (0, 0, 0),
        deviation: tuple[float, float, float] = (255, 255, 255),
        stretched_to: tuple[PositiveInt, PositiveInt] | None = None,
    ) -> None:
        from transformers import AutoModelForObjectDetection

        super().__init__()
        if config is None or outputs is None:
            raise UserError("model=ready has no network of its own. Give one as checkpoint=hf:OWNER/NAME.")
        self.detector = AutoModelForObjectDetection.from_config(parsed_config(config), trust_remote_code=False)
        self.stretched_to = stretched_to
        membership = torch.zeros(self.detector.config.num_labels, classes)
        for label, own in enumerate(outputs):
            membership[own, label] = 1
        self.register_buffer("membership", membership, persistent=False)
        self.scaling: Tensor
        self.register_buffer("scaling", torch.tensor([mean, deviation])[..., None, None], persistent=False)

    def _input(self, images: Tensor) -> Tensor:
        if self.stretched_to:
            images = F.interpolate(images, self.stretched_to, mode="bilinear")
        return (images - self.scaling[0]) / self.scaling[1]

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        found = self.detector(pixel_values=self._input(images))
        logits, relative = found.logits.float(), found.pred_boxes.float()
        if logits.shape[2] > len(self.membership):  # DETR's softmax ends in "no object".
            scores = (logits.softmax(2)[..., :-1, None] * self.membership).sum(2)
        else:
            scores = (logits.sigmoid()[..., None] * self.membership).amax(2)
        return corners(*relative.chunk(2, dim=2)) * relative.new_tensor(images.shape[:1:-1] * 2), scores

    def learn(self, images: Tensor, targets: BoxTargets) -> tuple[dict[str, Tensor], list[Tensor]]:
        """The detector's own set loss, which knows no ignored regions."""
        relative = torch.cat(centres_and_sizes(targets.boxes), dim=2) / targets.boxes.new_tensor(
            images.shape[:1:-1] * 2
        )
        outputs = self.membership.argmax(0)[targets.labels]
        labels = [
            {"class_labels": own[real], "boxes": boxes[real]}
            for own, boxes, real in zip(outputs, relative, targets.real, strict=True)
        ]
        return {"set": self.detector(pixel_values=self._input(images), labels=labels).loss}, []
