"""Layers that both methods use."""

import torch.nn.functional as F
from torch import Tensor, nn

PRIOR_LOGIT = -4.6  # Outputs start at a probability of 0.01, because nearly all are background.


class ConvNorm(nn.Sequential):
    """Convolution, BatchNorm and, unless it feeds a sum, ReLU."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        stride: int = 1,
        relu: bool = True,
        dilation: int = 1,
        groups: int = 1,
    ) -> None:
        super().__init__(
            nn.Conv2d(inputs, outputs, kernel, stride, dilation * (kernel // 2), dilation, groups, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(inplace=True) if relu else nn.Identity(),
        )


def resize_like(maps: Tensor, other: Tensor, mode: str = "bilinear") -> Tensor:
    return F.interpolate(maps, size=other.shape[-2:], mode=mode)
