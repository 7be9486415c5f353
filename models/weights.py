"""Writing and reading weights: `.safetensors` files, and the copy inside a checkpoint."""

import json
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from faintsight.core.devices import has_bf16
from faintsight.core.errors import UserError
from faintsight.core.files import atomic
from faintsight.core.run_folder import RunFolder
from faintsight.models import HUB
from faintsight.models.card import FORMAT_VERSION, Card
from faintsight.models.predictor import Predictor
from faintsight.models.registry import build

CARD_KEY = "faintsight"
INFERENCE_WEIGHTS = "inference_weights"  # a checkpoint's key for the network as it is scored


def locate(path: Path) -> Path:
    """The weights file that `checkpoint=` stands for."""
    if str(path).startswith(HUB) or ((path / "config.json").is_file() and not RunFolder(path).started):
        from faintsight.models.fog.hub import ready_weights

        return ready_weights(path)
    for candidate in (path, RunFolder(path).weights_file, RunFolder(path).checkpoint_file):
        if candidate.is_file():
            return candidate
    cause = "holds no weights" if path.exists() else "does not exist"
    raise UserError(f"{path} {cause}. Give a run folder, or a .safetensors, .ckpt or .onnx file.")


def parse_card(text: str, path: Path) -> Card:
    try:
        if json.loads(text)["format_version"] > FORMAT_VERSION:
            raise UserError(f"{path} was written by a newer Faintsight. Upgrade to read it.")
        return Card.model_validate_json(text)
    except (ValidationError, ValueError, KeyError, TypeError) as error:
        raise UserError(f"{path} does not describe a Faintsight model. Give weights that a run wrote.") from error


def save_weights(path: Path, card: Card, state: Mapping[str, Tensor]) -> None:
    tensors = {
        name: tensor.detach().cpu().clone(memory_format=torch.contiguous_format) for name, tensor in state.items()
    }
    with atomic(path) as partial:
        partial.write_bytes(save(tensors, {CARD_KEY: card.model_dump_json()}))


def read_checkpoint(path: Path) -> dict[str, Any]:
    """A checkpoint's tensors and plain values. Anything else in it is refused, not run."""
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, KeyError, IndexError) as error:
        raise UserError(
            f"{path} is damaged, or holds more than tensors. Give a whole file that a run wrote."
        ) from error
    if not isinstance(checkpoint, dict) or not {CARD_KEY, INFERENCE_WEIGHTS} <= checkpoint.keys():
        raise UserError(f"{path} is not a Faintsight checkpoint. Give weights that a run wrote.")
    return checkpoint


def read_weights(path: Path) -> tuple[Card, dict[str, Tensor]]:
    path = locate(path)
    if path.suffix.lower() == ".ckpt":
        checkpoint = read_checkpoint(path)
        return parse_card(checkpoint[CARD_KEY], path), checkpoint[INFERENCE_WEIGHTS]
    try:
        with safe_open(path, "pt") as file:
            return parse_card((file.metadata() or {}).get(CARD_KEY, ""), path), {
                n: file.get_tensor(n) for n in list(file.keys())
            }
    except SafetensorError as error:
        raise UserError(f"{path} is not a whole .safetensors file ({error}). Give weights that a run wrote.") from error


def read_card(path: Path) -> Card:
    return load_predictor(path, "cpu", {}).card if path.suffix.lower() == ".onnx" else read_weights(path)[0]


def load_matching_weights(network: nn.Module, state: Mapping[str, Tensor]) -> list[str]:
    """Load the tensors whose names and shapes fit, and name those of the network that stay as they were."""
    own = network.state_dict()
    fitting = {name: tensor for name, tensor in state.items() if name in own and own[name].shape == tensor.shape}
    return list(network.load_state_dict(fitting, strict=False).missing_keys)


def load_predictor(path: Path, device: torch.device | str, inference: Mapping[str, Any]) -> Predictor[Any]:
    """Weights or an exported graph, ready to predict.

    Args:
        inference: settings that replace the stored ones, and `bf16`. Without it, the faster precision is taken.
    """
    settings = dict(inference)
    bf16 = settings.pop("bf16", None)
    if path.suffix.lower() == ".onnx":
        from faintsight.models.exported import load_exported

        return load_exported(locate(path), settings)
    card, state = read_weights(path)
    predictor = build(card.with_inference(settings))
    if missing := load_matching_weights(predictor.network, state):
        raise UserError(
            f"{path} has no fitting {missing[0]} for the network {card.network}. Give the model= it was trained with."
        )
    predictor.bf16 = predictor.prefers_bf16 and has_bf16(torch.device(device)) if bf16 is None else bool(bf16)
    return predictor.for_inference(device)
