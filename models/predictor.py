"""The base of the one path from an image to a prediction."""

import copy
import os
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from faintsight.core.images import checked, read_image
from faintsight.core.settings import Settings
from faintsight.models.card import Card
from faintsight.models.inference import folded
from faintsight.models.losses import Loss

STRIDE = 32  # Inputs are padded to a multiple of this, so that every stage halves exactly.
BATCH_PIXELS = {"cpu": 1 << 18, "cuda": 1 << 22}


def _tf32(allowed: bool) -> AbstractContextManager[None]:
    """cuDNN rounds float32 convolutions to 10 bits of precision unless it is told not to."""
    cudnn: Any = torch.backends.cudnn
    return nullcontext() if allowed else cudnn.flags(True, cudnn.benchmark, 10, cudnn.deterministic, allow_tf32=False)


class Predictor[Prediction](nn.Module, ABC):
    """A network with its pre- and post-processing.

    Attributes:
        graph: from a prepared batch to raw results. It holds the network, and is what gets exported.
        card: everything but the tensors that a weights file holds.
        bf16: whether the network runs in bfloat16.
        repairs_nan: whether `predict` takes images with NaN or infinite pixels.
    """

    channels: ClassVar[int]
    outputs: ClassVar[tuple[str, ...]]
    prefers_bf16: ClassVar[bool]
    repairs_nan: ClassVar[bool] = False
    settings: Settings

    def __init__(self, graph: nn.Module, card: Card) -> None:
        super().__init__()
        self.graph = graph.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.card = card
        self.bf16 = False

    @property
    def network(self) -> nn.Module:
        return self.graph.get_submodule("network")

    @property
    def device(self) -> torch.device:
        return next((tensor.device for tensor in chain(self.parameters(), self.buffers())), torch.device("cpu"))

    @abstractmethod
    def predict(self, images: Sequence[np.ndarray]) -> list[Prediction]:
        """Predict images of any sizes, as `read_image` gives them."""

    @abstractmethod
    def loss_terms(self, images: Tensor, targets: Any, loss: Loss | None = None) -> dict[str, Tensor]:
        """Run the network on training crops, and give the scalar terms of `loss`, or of the task's own, by name."""

    def forward(self, image: np.ndarray | str | os.PathLike[str]) -> Prediction:
        """Predict one image file, or one (H, W) or (H, W, 3) RGB array."""
        if isinstance(image, np.ndarray):
            return self.predict([checked(image, "The array", self.repairs_nan)])[0]
        return self.predict([read_image(Path(image), self.repairs_nan)])[0]

    def for_inference(self, device: torch.device | str) -> Self:
        self.graph = folded(self.graph).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        return self.eval()

    def change_settings(self, **changes: Any) -> None:
        """Both here and in the card."""
        self.settings, self.card = self.settings.model_copy(update=changes), self.card.with_inference(changes)

    def frozen_copy(self, weights: Mapping[str, Tensor]) -> Self:
        """A predictor for inference with other weights in its network."""
        other = copy.deepcopy(self)
        other.network.load_state_dict(weights)
        return other.for_inference(self.device)

    @torch.no_grad()
    def run(self, inputs: Sequence[np.ndarray]) -> list[tuple[Tensor, ...]]:
        """The graph's outputs for each prepared (H, W, C) input. Inputs of one size share a batch."""
        device = self.device
        by_shape = defaultdict(list)
        for index, array in enumerate(inputs):
            by_shape[array.shape].append(index)
        results: list[Any] = [None] * len(inputs)
        for (height, width, _), indices in by_shape.items():
            count = max(1, BATCH_PIXELS.get(device.type, BATCH_PIXELS["cpu"]) // (height * width))
            for start in range(0, len(indices), count):
                chosen = indices[start : start + count]
                batch = torch.from_numpy(np.stack([inputs[index] for index in chosen])).to(device)
                with torch.autocast(device.type, torch.bfloat16, enabled=self.bf16), _tf32(self.prefers_bf16):
                    outputs = self.graph(batch.permute(0, 3, 1, 2).float())
                for index, *result in zip(chosen, *outputs, strict=True):
                    results[index] = tuple(result)
        return results
