"""Rewriting a trained network into one that gives the same result sooner."""

import copy

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

LANES = 16  # float32 values in a CPU's widest vector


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


class Widened(nn.Module):
    """A convolution with too few outputs to fill a vector, computing several neighbouring pixels as its channels.

    In the channels-last layout, that result already lies in memory as the plain one would.
    """

    weight: Tensor
    bias: Tensor | None

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.plain, self.pixels = conv, LANES // conv.out_channels
        shifted = [F.pad(conv.weight.detach(), (left, self.pixels - 1 - left)) for left in range(self.pixels)]
        self.register_buffer("weight", torch.cat(shifted).contiguous(memory_format=torch.channels_last), False)
        self.register_buffer("bias", None if conv.bias is None else conv.bias.detach().repeat(self.pixels), False)

    def forward(self, maps: Tensor) -> Tensor:
        if torch.jit.is_tracing() or maps.shape[3] % self.pixels:
            return self.plain.forward(maps)
        wide = F.conv2d(maps, self.weight, self.bias, (1, self.pixels), self.plain.padding)
        return wide.permute(0, 2, 3, 1).reshape(len(maps), *maps.shape[2:], -1).permute(0, 3, 1, 2)


def widen(network: nn.Module) -> None:
    """For a network whose convolutions at stride 1 all keep their input's size."""
    for module in list(network.modules()):
        for name, layer in module.named_children():
            if isinstance(layer, nn.Conv2d) and layer.out_channels <= LANES // 2 and layer.stride == (1, 1):
                setattr(module, name, Widened(layer))
