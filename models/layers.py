"""Layers that both methods use."""

import copy

import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

PRIOR_LOGIT = -4.6  # Outputs start at a probability of 0.01, because nearly all are background.


class ConvNorm(nn.Sequential):
    """Convolution, BatchNorm and, unless it feeds a sum, ReLU."""

    def __init__(self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1, relu: bool = True) -> None:
        super().__init__(
            nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(inplace=True) if relu else nn.Identity(),
        )


def resize_like(maps: Tensor, other: Tensor, mode: str = "bilinear") -> Tensor:
    return F.interpolate(maps, size=other.shape[-2:], mode=mode)


def folded(network: nn.Module) -> nn.Module:
    """A copy for inference in which BatchNorm is merged into the convolution before it."""
    network = copy.deepcopy(network).eval()
    for module in network.modules():
        # The second and later pairs are how timm's ResNets name theirs.
        pairs = [("0", "1")] if isinstance(module, nn.Sequential) else [(f"conv{n}", f"bn{n}") for n in (1, 2, 3)]
        if isinstance(module, nn.Sequential) or type(module).__module__ == "timm.models.resnet":
            for conv_name, norm_name in pairs:
                conv, norm = getattr(module, conv_name, None), getattr(module, norm_name, None)
                if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                    setattr(module, conv_name, fuse_conv_bn_eval(conv, norm))
                    setattr(module, norm_name, nn.Identity())
    return network
