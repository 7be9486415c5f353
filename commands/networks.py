"""Making or loading the network that a config asks for."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from faintsight.commands.config.schema import RunConfig, WeightsConfig
from faintsight.commands.parts import imported
from faintsight.core.errors import UserError, log
from faintsight.core.nested import Values
from faintsight.models import create_model, registry
from faintsight.models.fog.classes import fine_tuned_outputs
from faintsight.models.predictor import Predictor
from faintsight.models.weights import load_matching_weights, load_predictor, read_weights

if TYPE_CHECKING:  # Predicting need not wait for Lightning to load.
    from faintsight.datamodules.base import BaseDataModule

_NOT_ARGUMENTS = ("name", "target", "_target_", "pretrained")


def _register_own_network(cfg: WeightsConfig) -> None:
    if target := cfg.model.get("target") or cfg.model.get("_target_"):
        if "name" not in cfg.model:
            raise UserError(f"The model {target} has no name. Add `name:` to its YAML file; its weights store that.")
        registry.register(cfg.model["name"], imported(target, "model.target"))


def _inference_changes(cfg: WeightsConfig) -> Values:
    return {key: value for key, value in cfg.inference.items() if value is not None}


def trained_predictor(cfg: WeightsConfig, device: torch.device, **defaults: Any) -> Predictor[Any]:
    assert cfg.checkpoint is not None
    _register_own_network(cfg)
    predictor = load_predictor(cfg.checkpoint, device, defaults | _inference_changes(cfg))
    card, has_task = predictor.card, cfg.chose("experiment") or cfg.command == "test"
    card.refuse_another(
        cfg.checkpoint, cfg.task if has_task else None, cfg.model["name"] if cfg.chose("model") else None
    )
    for key in (key for key in cfg.model if f"model.{key}" in cfg.given and key not in _NOT_ARGUMENTS):
        if cfg.model[key] != card.arguments.get(key):
            raise UserError(
                f"{cfg.checkpoint} was trained with model.{key}={card.arguments.get(key)}. Leave that key out."
            )
    return predictor


def new_predictor(cfg: RunConfig, data: BaseDataModule, start: Path | None, resuming: bool) -> Predictor[Any]:
    """The network to train, with the weights of `start` or pretrained ones, unless a checkpoint will replace them."""
    _register_own_network(cfg)
    inference = data.inference_settings()
    inference |= {key: value for key, value in _inference_changes(cfg).items() if key != "bf16"}
    arguments = {key: value for key, value in cfg.model.items() if key not in _NOT_ARGUMENTS}
    pretrained = False if start or resuming else cfg.model.get("pretrained") or False
    earlier, state = read_weights(start) if start else (None, {})
    if earlier and earlier.network == "ready":
        arguments["outputs"] = fine_tuned_outputs(earlier, data.classes, data.main.settings.renamed)
    torch.manual_seed(cfg.seed)
    predictor = create_model(cfg.model["name"], data.classes, pretrained, inference, **arguments)
    predictor.card = predictor.card.model_copy(update={"class_ids": data.main.class_ids})
    if earlier:
        if resuming and cfg.task == "fog":  # A run that began before there were tiles takes none.
            predictor.change_settings(tile=earlier.inference.get("tile", False))
        predictor.card = predictor.card.with_trained_images(earlier.trained_on)
        if not resuming and (fresh := load_matching_weights(predictor.network, state)):
            log.warning("%d tensors do not fit the checkpoint and start afresh, such as %s.", len(fresh), fresh[0])
    return predictor
