"""MFEU-Net: a U-Net whose stages are themselves multiscale."""

from typing import Annotated, Literal

import torch
from pydantic import Field, PositiveFloat, PositiveInt, validate_call
from torch import Tensor, nn

from faintsight.models.infrared.attention import MCSAM
from faintsight.models.infrared.blocks import RSU, Block, Inception, Residual, halve, halve_smoothly, local_contrast
from faintsight.models.layers import PRIOR_LOGIT, resize_like
from faintsight.models.predictor import STRIDE

RSU_DEPTHS = {"rsu": (4, 3, 2, 1), "rsurd": (5, 4, 3, 2)}


class MFEUNet(nn.Module):
    """Six encoder and six decoder blocks with a Merge module between them.

    Args:
        widths: channels of the six stages.
        body: `rsu` is the method; `rsurd` and `resnet` are the paper's other backbones.
        attention: whether blocks end in MCSAM.
        convs: convolutions in each residual layer.
        side_outputs: coarser decoder stages that get a head, and so a loss, of their own.
        reach: how many pixels to each side MCSAM's channel attention pools; without it, the whole input.
        knee: standard deviations beyond which the input is compressed, by an inverse hyperbolic sine.
        high_pass: whether the input gains a channel of local contrast, which is computed in float32.
        antialias: whether maps are blurred as the encoder halves them.
    """

    @validate_call
    def __init__(
        self,
        widths: Annotated[list[PositiveInt], Field(min_length=6, max_length=6)],
        body: Literal["rsu", "rsurd", "resnet"] = "rsu",
        attention: bool = True,
        convs: PositiveInt = 2,
        side_outputs: Annotated[int, Field(ge=0, le=5)] = 0,
        reach: Annotated[int, Field(gt=0, multiple_of=STRIDE)] | None = None,
        knee: PositiveFloat | None = None,
        high_pass: bool = False,
        antialias: bool = False,
    ) -> None:
        super().__init__()
        self.knee, self.high_pass, self.halve = knee, high_pass, halve_smoothly if antialias else halve

        def block(stage: int, inputs: int) -> Block:
            width = widths[stage]
            inner: nn.Module
            if body == "resnet":
                inner = nn.Sequential(Residual(width, convs), Residual(width, convs))
            else:
                inner = RSU(width, RSU_DEPTHS[body][stage], convs) if stage < 4 else Inception(width)
            weighting = MCSAM(width, STRIDE >> stage, reach and reach // STRIDE) if attention else nn.Identity()
            return Block(inputs, width, inner, weighting)

        self.encoder = nn.ModuleList(block(stage, inputs) for stage, inputs in enumerate([1 + high_pass, *widths[:-1]]))
        self.merge = nn.Sequential(Residual(widths[-1], convs, kernel=1), Residual(widths[-1], convs, kernel=1))
        below = [*widths[1:], widths[-1]]
        self.decoder = nn.ModuleList(block(stage, widths[stage] + below[stage]) for stage in range(6))
        self.heads = nn.ModuleList(nn.Conv2d(width, 1, 1) for width in widths[: 1 + side_outputs])
        for head in self.heads:
            nn.init.constant_(head.get_parameter("bias"), PRIOR_LOGIT)

    def forward(self, frames: Tensor) -> list[Tensor]:
        """Score each pixel as target or background.

        Args:
            frames: (B, 1, H, W), normalised, of any size.

        Returns:
            Logits: first (B, 1, H, W), then the side outputs, each half the size of the one before.
        """
        if self.high_pass:
            frames = torch.cat([frames, local_contrast(frames)], dim=1).contiguous(memory_format=torch.channels_last)
        if self.knee:
            frames = self.knee * torch.asinh(frames / self.knee)
        skips: list[Tensor] = []
        for block in self.encoder:
            skips.append(block(self.halve(skips[-1]) if skips else frames))
        maps = self.merge(skips[-1])
        logits = []
        for stage in reversed(range(6)):
            skip = skips.pop()
            maps = self.decoder[stage](torch.cat([skip, resize_like(maps, skip)], dim=1))
            if stage < len(self.heads):
                logits.append(self.heads[stage](maps))
        return logits[::-1]
