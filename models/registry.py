"""Networks by name. Weights store the name, so loading them never imports what a file says."""

import functools
import pkgutil
from importlib.metadata import EntryPoints, entry_points
from typing import Any

from torch import nn

from faintsight.core.errors import UserError, suggest
from faintsight.core.settings import check_arguments, checking
from faintsight.models import fog, infrared
from faintsight.models.card import Card
from faintsight.models.predictor import Predictor

ENTRY_POINTS = "faintsight.networks"
_PREDICTORS = {"infrared": "infrared.segmenter:Segmenter", "fog": "fog.detector:Detector"}
_NETWORKS = {name: f"{task.__name__}.{path}" for task in (infrared, fog) for name, path in task.NETWORKS.items()}
_registered: dict[str, Any] = {}


def register(name: str, network: Any) -> None:
    """Make a user's own network class known under `name`, for this process. It goes before a built-in one."""
    _registered[name] = network


@functools.cache
def _installed(name: str) -> EntryPoints:
    return entry_points(group=ENTRY_POINTS, name=name)


def network_class(name: str) -> Any:
    if name in _registered:
        return _registered[name]
    for entry in _installed(name):
        return entry.load()
    if name in _NETWORKS:
        return pkgutil.resolve_name(_NETWORKS[name])
    raise UserError(
        f"No network is named {name}. {suggest(name, _NETWORKS)}\n"
        f"For a network of your own, give its model= again, or install it with a {ENTRY_POINTS} entry point."
    )


def predictor_class(task: str) -> Any:
    return pkgutil.resolve_name(f"{__package__}.{_PREDICTORS[task]}")


def build(card: Card) -> Predictor[Any]:
    """The predictor that a card describes, with fresh weights."""
    arguments = card.arguments | ({"classes": len(card.classes)} if card.classes else {})
    kind = network_class(card.network)
    check_arguments(kind, arguments, "model")
    with checking("model"):
        network = kind(**arguments)
    if not isinstance(network, nn.Module) or (card.task == "fog" and not hasattr(network, "learn")):
        base = "faintsight.models.fog.network.DetectionNetwork" if card.task == "fog" else "torch.nn.Module"
        raise UserError(f"model={card.network} is not a network for the {card.task} task. Derive it from {base}.")
    predictor: Predictor[Any] = predictor_class(card.task)(network, card)
    return predictor
