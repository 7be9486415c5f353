"""Making or loading the network that a config asks for."""

import pkgutil
from pathlib import Path
from typing import Any

import torch

from faintsight.commands.wiring.config import required
from faintsight.commands.wiring.dispatch import Config
from faintsight.core.errors import UserError, log
from faintsight.models import registry
from faintsight.models.card import Card
from faintsight.models.predictor import Predictor
from faintsight.models.weights import load_fitting, load_predictor, read_weights

_NOT_ARGUMENTS = ("name", "target", "pretrained")


def register_own_network(cfg: Config) -> None:
    """Import the class that the user's own model config names. Stored configs never bring one."""
    if target := cfg["model"].get("target"):
        try:
            registry.register(cfg["model"]["name"], pkgutil.resolve_name(target))
        except (ImportError, AttributeError, ValueError) as error:
            raise UserError(
                f"model.target={target} cannot be imported ({error}). Install it, or add its folder to PYTHONPATH."
            ) from error


def inference_changes(cfg: Config) -> dict[str, Any]:
    return {key: value for key, value in cfg["inference"].items() if value is not None}


def trained_predictor(cfg: Config, device: torch.device, **defaults: Any) -> Predictor[Any]:
    register_own_network(cfg)
    return load_predictor(required(cfg, "checkpoint", "RUN"), device, defaults | inference_changes(cfg))


def with_checkpoints_network(cfg: Config) -> Config:
    """For fine-tuning: the config with the network of `checkpoint`, except where the user set a key."""
    card, _ = read_weights(Path(cfg["checkpoint"]))
    if card.task != cfg["task"]:
        raise UserError(f"{cfg['checkpoint']} is a model of the {card.task} task. Choose an experiment of that task.")
    kept = {"target", *(key.removeprefix("model.") for key in cfg["given"] if key.startswith("model."))}
    kept |= {"fusion", "enrichment", "body", "attention"} if "ablation" in cfg["given"] else set()
    own = {key: value for key, value in cfg["model"].items() if key in kept}
    return cfg | {"model": {"name": card.network, **card.arguments, **own}}


def new_predictor(cfg: Config, described: dict[str, Any], initialise: bool) -> Predictor[Any]:
    """The network to train, with the weights that it starts from unless a checkpoint will replace them."""
    register_own_network(cfg)
    model = cfg["model"]
    earlier, state = read_weights(Path(cfg["checkpoint"])) if cfg["checkpoint"] else (None, {})
    trained_on = sorted({*described.pop("trained_on"), *(earlier.trained_on if earlier else ())})
    arguments = {key: value for key, value in model.items() if key not in _NOT_ARGUMENTS}
    card = Card(task=cfg["task"], network=model["name"], arguments=arguments, trained_on=trained_on, **described)
    torch.manual_seed(cfg["seed"])
    stored = {key: value for key, value in inference_changes(cfg).items() if key != "bf16"}
    predictor = registry.build(card.with_inference(stored))
    predictor.card = card.with_inference(predictor.settings.model_dump())  # Defaults are stored too.
    if initialise and earlier:
        if fresh := load_fitting(predictor.network, state):
            log.warning("%d tensors do not fit the checkpoint and start afresh, such as %s.", len(fresh), fresh[0])
    elif initialise and (pretrained := model.get("pretrained")):
        network: Any = predictor.network
        network.load_pretrained(None if pretrained is True else Path(pretrained))
    return predictor
