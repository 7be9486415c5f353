"""Networks, losses and weights in plain PyTorch. `load` is the library interface."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from faintsight.core.errors import UserError

if TYPE_CHECKING:
    from faintsight.models.predictor import Predictor

__all__ = ["UserError", "load"]

SHIPPED = Path(__file__).parent / "shipped" / "infrared.safetensors"


def load(checkpoint: str | os.PathLike[str] = SHIPPED, device: str | None = None, **inference: Any) -> "Predictor[Any]":
    """Load a model. Call it with an array or a path to get a mask and targets, or boxes.

    Args:
        checkpoint: a run folder, or a `.safetensors`, `.ckpt` or `.onnx` file.
            By default, the infrared model that comes with Faintsight.
        device: a torch device; by default a GPU if there is one.
        inference: settings that replace the stored ones, such as `threshold`.
    """
    import torch

    from faintsight.models.weights import load_predictor

    return load_predictor(Path(checkpoint), device or ("cuda" if torch.cuda.is_available() else "cpu"), inference)
