"""Networks by name. Weights store the name, so loading them never imports what a file says."""

import pkgutil
from importlib.metadata import entry_points
from typing import Any

from faintsight.core.errors import UserError, suggest
from faintsight.core.settings import checking
from faintsight.models.card import Card
from faintsight.models.predictor import Predictor

ENTRY_POINTS = "faintsight.networks"
_PREDICTORS = {"infrared": "infrared.segmenter:Segmenter", "fog": "fog.detector:Detector"}
_NETWORKS = {
    "mfeu": "infrared.mfeu:MFEUNet",
    "three_encoder": "fog.network:FogDetector",
    "tophat": "infrared.classical.contrast:TopHat",
    "mpcm": "infrared.classical.contrast:MPCM",
    "ipi": "infrared.classical.ipi:IPI",
    "fkrw": "infrared.classical.fkrw:FKRW",
    "faster_rcnn": "fog.standard:FasterRCNN",
    "retinanet": "fog.standard:RetinaNet",
    "fcos": "fog.standard:FCOS",
}
_registered: dict[str, Any] = {}


def register(name: str, network: Any) -> None:
    """Make a user's own network class known under `name`, for this process."""
    if name in _NETWORKS:
        raise UserError(f"model.name={name} is a built-in network. Give yours another name.")
    _registered[name] = network


def network_class(name: str) -> Any:
    if name in _NETWORKS:
        return pkgutil.resolve_name(f"{__package__}.{_NETWORKS[name]}")
    if name in _registered:
        return _registered[name]
    for entry in entry_points(group=ENTRY_POINTS, name=name):
        return entry.load()
    raise UserError(
        f"No network is named {name}. {suggest(name, _NETWORKS)}\n"
        f"For a network of your own, give its model= again, or install it with a {ENTRY_POINTS} entry point."
    )


def predictor_class(task: str) -> Any:
    return pkgutil.resolve_name(f"{__package__}.{_PREDICTORS[task]}")


def build(card: Card) -> Predictor[Any]:
    """The predictor that a card describes, with fresh weights."""
    arguments = card.arguments | ({"classes": len(card.classes)} if card.classes else {})
    with checking("model"):
        network = network_class(card.network)(**arguments)
    predictor: Predictor[Any] = predictor_class(card.task)(network, card)
    return predictor
