"""ACM (Dai et al., 2021): a small residual U-Net whose levels gate each other."""

from pydantic import PositiveInt, validate_call
from torch import Tensor, nn

from faintsight.models.infrared.rivals.base import Rival, Size, Width, fcn_head
from faintsight.models.infrared.rivals.blocks import basic_stage, channel_gate
from faintsight.models.layers import ConvNorm


class ModulatedMerge(nn.Module):
    """A decoder level. The deep maps gate the skip's channels, and the skip gates the deep maps pixel by pixel."""

    def __init__(self, channels: int, blocks: int) -> None:
        super().__init__()
        self.enlarge = nn.ConvTranspose2d(2 * channels, channels, 4, 2, 1)
        self.top_down = channel_gate(channels)
        self.bottom_up = nn.Sequential(
            ConvNorm(channels, channels // 4), ConvNorm(channels // 4, channels, relu=False), nn.Sigmoid()
        )
        self.refine = nn.Sequential(ConvNorm(channels, channels, 3), basic_stage(channels, channels, blocks))

    def forward(self, deep: Tensor, skip: Tensor) -> Tensor:
        deep = self.enlarge(deep)[..., : skip.shape[2], : skip.shape[3]]
        return self.refine(2 * (skip * self.top_down(deep) + deep * self.bottom_up(skip)))


class ACM(Rival):
    """The U-Net form. Its three levels are at strides 4, 8 and 16, and its logits are enlarged from the first.

    Args:
        width: channels of the finest level. They double with each level.
        blocks: residual blocks in each stage.
    """

    @validate_call
    def __init__(self, width: Width = 16, blocks: PositiveInt = 3, size: Size = None) -> None:
        super().__init__(size)
        self.fine = nn.Sequential(
            ConvNorm(1, width // 2, 3, stride=2),
            ConvNorm(width // 2, width // 2, 3),
            ConvNorm(width // 2, width, 3),
            nn.MaxPool2d(3, 2, 1),
            basic_stage(width, width, blocks),
        )
        self.middle = basic_stage(width, 2 * width, blocks, stride=2)
        self.coarse = basic_stage(2 * width, 4 * width, blocks, stride=2)
        self.merge_middle = ModulatedMerge(2 * width, blocks)
        self.merge_fine = ModulatedMerge(width, blocks)
        self.head = fcn_head(width, dropout=0.1)

    def logits(self, frames: Tensor) -> list[Tensor]:
        fine = self.fine(frames)
        middle = self.middle(fine)
        return [self.head(self.merge_fine(self.merge_middle(self.coarse(middle), middle), fine))]
