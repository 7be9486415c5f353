"""Any timm backbone as an encoder of colour images."""

from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn

from faintsight.core.errors import UserError, log, suggest
from faintsight.models import HUB

STRIDES = (8, 16, 32)


def _backbone(name: str, strides: tuple[int, ...], **arguments: Any) -> Any:
    # This also keeps a name in a weights file from pointing timm at a hub or a folder.
    if not timm.is_model(name):
        raise UserError(f"model.backbone={name} is not a timm model. {suggest(name, timm.list_models())}")
    with torch.device("meta"):
        stages: Any = timm.create_model(name.partition(".")[0], features_only=True).feature_info
    index = {stage["reduction"]: number for number, stage in enumerate(stages.info)}
    if missing := sorted({*STRIDES, *strides} - index.keys()):
        raise UserError(f"model.backbone={name} has no maps at strides {missing}. Choose a CNN such as resnet50.")
    return timm.create_model(name, features_only=True, out_indices=[index[stride] for stride in strides], **arguments)


class Encoder(nn.Module):
    """From (B, 3, H, W) RGB in [0, 255] to one map per stride. Later stages are not built."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str, strides: tuple[int, ...] = STRIDES) -> None:
        super().__init__()
        self.name, self.strides = name, strides
        try:
            self.backbone = _backbone(name, strides)
        except RuntimeError as error:
            raise UserError(f"model.backbone={name} cannot be built: {error}") from error
        self.channels: list[int] = self.backbone.feature_info.channels()
        for buffer, key in (("mean", "mean"), ("deviation", "std")):
            self.register_buffer(buffer, 255 * torch.tensor(self.backbone.pretrained_cfg[key]).view(1, 3, 1, 1))

    def forward(self, images: Tensor) -> list[Tensor]:
        return list(self.backbone((images - self.mean) / self.deviation))

    def round_to_bf16(self) -> None:
        """Convert the convolutions' weights once, or autocast would for every batch."""
        for layer in self.modules():
            if type(layer) is nn.Conv2d:
                layer.bfloat16()

    def load_pretrained(self, file: Path | None) -> None:
        """Take timm's weights for this backbone from a file, or by name from the Hugging Face hub.

        `file` may also name a ready detector, whose backbone has learnt objects as well.
        """
        if file and (str(file).startswith(HUB) or file.is_dir()):
            return self._load_from_detector(file)
        if file is None:
            log.info("Loading the weights of %s from the Hugging Face hub, or from its cache.", self.name)
        overlay = {"file": str(file)} if file else None
        try:
            pretrained = _backbone(self.name, self.strides, pretrained=True, pretrained_cfg_overlay=overlay)
        except Exception as error:  # The hub's client, timm and torch each raise kinds of their own.
            raise UserError(
                f"The pretrained weights of {self.name} could not be loaded from {file or 'the Hugging Face hub'} "
                f"({type(error).__name__}).\nPass a timm weights file as model.pretrained=FILE, "
                "or start from scratch with model.pretrained=false."
            ) from error
        self.backbone.load_state_dict(pretrained.state_dict())
        return None

    def _load_from_detector(self, path: Path) -> None:
        from faintsight.models.weights import load_matching_weights, read_weights

        state = {
            name.rpartition(".model.")[2]: own for name, own in read_weights(path)[1].items() if "backbone" in name
        }
        if any(not name.endswith("num_batches_tracked") for name in load_matching_weights(self.backbone, state)):
            raise UserError(f"The backbone of {path} is not timm's {self.name}. Give the same as model.backbone.")
