"""Networks, losses and weights in plain PyTorch. `load`, `track` and `create_model` are the library interface."""

from __future__ import annotations  # `inspect.signature` would otherwise look up the names imported for checking only

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from faintsight.core.errors import UserError

if TYPE_CHECKING:
    import numpy as np

    from faintsight.core.frames import Frame
    from faintsight.models.predictor import Predictor
    from faintsight.models.sequences import Tracked

__all__ = ["UserError", "create_model", "load", "track"]

SHIPPED = Path(__file__).parent / "shipped" / "infrared.safetensors"
NAMED_WEIGHTS = {"shipped": SHIPPED, "shipped_fast": SHIPPED.with_name("infrared_fast.safetensors")}
HUB = "hf:"  # before the OWNER/NAME of a detector on the Hugging Face hub
READY_DETECTOR = Path(f"{HUB}facebook/detr-resnet-50")


def weights_path(text: str | os.PathLike[str]) -> Path:
    """What `checkpoint=` names. A file or folder goes before a name."""
    path = Path(text)
    if not path.exists() and (str(text) in NAMED_WEIGHTS or str(text).startswith(HUB)):
        return NAMED_WEIGHTS.get(str(text), path)
    return path.expanduser().absolute()


def load(checkpoint: str | os.PathLike[str] = SHIPPED, device: str | None = None, **inference: Any) -> Predictor[Any]:
    """Load a model. Call it with an array or a path to get a mask and targets, or boxes.

    Args:
        checkpoint: a run folder, or a `.safetensors`, `.ckpt` or `.onnx` file; `shipped_fast`; or a detector of
            transformers, as `hf:OWNER/NAME` or a folder.
            By default, the infrared model that comes with Faintsight.
        device: a torch device; by default a GPU if there is one.
        inference: settings that replace the stored ones, such as `threshold`.
    """
    from faintsight.core.devices import pick_device
    from faintsight.models.weights import load_predictor

    return load_predictor(weights_path(checkpoint), device or pick_device(), inference)


def track(frames: Iterable[np.ndarray | Frame], model: Predictor[Any] | None = None) -> Iterator[Tracked]:
    """Yield each frame's targets or boxes with their tracks, before the next frame is taken.

    Args:
        frames: (H, W) or (H, W, 3) RGB arrays, or what `read_frames` or a `Stream` gives.
        model: from `load`; by default, the infrared model that comes with Faintsight.
    """
    import numpy as np

    from faintsight.core.frames import Frame
    from faintsight.core.images import checked
    from faintsight.models.sequences import follower

    model = load() if model is None else model
    sequence = follower(model)
    for number, given in enumerate(frames):
        frame = given if isinstance(given, Frame) else Frame(np.asarray(given), number, None)
        pixels = checked(frame.pixels, f"Frame {frame.number}", model.repairs_nan)
        yield sequence.follow(frame, sequence.observe([pixels])[0])


def create_model(
    network: str | type,
    classes: Sequence[str] = (),
    pretrained: bool | str | os.PathLike[str] = False,
    inference: Mapping[str, Any] | None = None,
    **arguments: Any,
) -> Predictor[Any]:
    """A network to train, with its pre- and post-processing.

    Args:
        network: a name that `model=` takes, or a class of your own, which is then known by its name in lower case.
        classes: the class names of a detector. Without any, the network is one for infrared targets.
        pretrained: whether a detector's backbone starts from timm's weights, or a file that holds them.
        inference: settings such as `threshold`. A detector needs `size`, the longer side that it is trained at.
        arguments: of the network's constructor.
    """
    from faintsight.models import registry
    from faintsight.models.card import Card

    name = network if isinstance(network, str) else network.__name__.lower()
    if not isinstance(network, str):
        registry.register(name, network)
    settings = dict(inference or {})
    defaults = {"stretch": True, "tile": 2 * settings.get("size", 32)} if classes else {"robust": True}
    card = Card(
        task="fog" if classes else "infrared",
        network=name,
        arguments=arguments,
        inference=defaults | settings,
        classes=list(classes),
        class_ids=list(range(1, len(classes) + 1)),
    )
    predictor = registry.build(card)
    predictor.card = card.with_inference(predictor.settings.model_dump())  # Defaults are stored too.
    if pretrained:
        if not hasattr(predictor.network, "load_pretrained"):
            raise UserError(f"model={name} has no load_pretrained method. Leave out model.pretrained.")
        predictor.network.load_pretrained(None if pretrained is True else Path(pretrained))  # type: ignore[operator]
    return predictor
