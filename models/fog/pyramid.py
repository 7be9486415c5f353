"""The encoder with torchvision's feature pyramid, which all rival detectors stand on."""

from typing import Literal

from torch import Tensor, nn
from torchvision.ops import FeaturePyramidNetwork
from torchvision.ops.feature_pyramid_network import LastLevelP6P7

from faintsight.models.fog.encoder import Encoder

COARSE_STRIDES = (64, 128)
# How the levels at COARSE_STRIDES are made: by strided convolutions on the stride-32 map of the pyramid or of the
# encoder, or by subsampling the pyramid's.
CoarseLevels = Literal["from_pyramid", "from_encoder", "subsampled"]


def with_subsampled_levels(levels: list[Tensor]) -> list[Tensor]:
    """A pyramid that ends at stride 32, continued to strides 64 and 128."""
    return [*levels, levels[-1][..., ::2, ::2], levels[-1][..., ::4, ::4]]


class Pyramid(nn.Module):
    """From (B, 3, H, W) RGB in [0, 255] to a map of `width` channels at each of `self.strides`."""

    def __init__(self, backbone: str, strides: tuple[int, ...], width: int, coarse: CoarseLevels | None) -> None:
        super().__init__()
        self.encoder, self.out_channels, self.coarse = Encoder(backbone, strides), width, coarse
        self.strides = strides + COARSE_STRIDES if coarse else strides
        inputs = self.encoder.channels[-1] if coarse == "from_encoder" else width
        extra = LastLevelP6P7(inputs, width) if coarse in ("from_pyramid", "from_encoder") else None
        self.pyramid = FeaturePyramidNetwork(self.encoder.channels, width, extra)

    def merge(self, features: list[Tensor]) -> list[Tensor]:
        """The pyramid's levels, finest first, from the encoder's maps."""
        levels = list(self.pyramid({str(level): maps for level, maps in enumerate(features)}).values())
        return with_subsampled_levels(levels) if self.coarse == "subsampled" else levels

    def forward(self, images: Tensor) -> dict[str, Tensor]:
        """The levels in float32 and by name, as torchvision's detectors take them."""
        return {str(level): maps.float() for level, maps in enumerate(self.merge(self.encoder(images)))}
