"""Matching a trained detector's classes to a dataset's, by name."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from faintsight.core.errors import UserError, log, some
from faintsight.models.card import Card
from faintsight.models.predictor import Predictor

Renamed = Callable[[str], str | None]  # what `data.rename` makes of a name


def matches(own: Sequence[str], wanted: Sequence[str], renamed: Renamed) -> list[list[int]]:
    """For each wanted class, the detector's own that have its name, in any letter case, before or after renaming."""
    keys = [name.casefold() for name in wanted]
    names = [name.casefold() if name.casefold() in keys else (renamed(name) or "").casefold() for name in own]
    return [[label for label, name in enumerate(names) if name == key] for key in keys]


def fine_tuned_outputs(card: Card, wanted: Sequence[str], renamed: Renamed) -> list[list[int]]:
    """A ready detector's `outputs` for other classes. One that it does not know takes an output that is left over."""
    from faintsight.models.fog.ready import parsed_config

    known = card.arguments["outputs"]
    outputs = [[output for label in own for output in known[label]] for own in matches(card.classes, wanted, renamed)]
    count = parsed_config(card.arguments["config"]).num_labels
    spare = sorted(set(range(count)).difference(*outputs))
    if outputs.count([]) > len(spare):
        raise UserError(f"The detector has {count} outputs for {len(wanted)} classes. Merge some by data.rename.")
    return [own or [spare.pop()] for own in outputs]


class _Regrouped(nn.Module):
    membership: Tensor

    def __init__(self, graph: nn.Module, own: int, groups: list[list[int]]) -> None:
        super().__init__()
        self.graph = graph
        self.register_buffer("membership", torch.tensor([[label in group for group in groups] for label in range(own)]))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        boxes, scores = self.graph(images)
        return boxes, (scores[..., None] * self.membership).amax(2)


def matched_detector(detector: Predictor[Any], wanted: Sequence[str], renamed: Renamed) -> Predictor[Any]:
    """A detector that predicts the wanted classes. A merged class gets the best score of its parts."""
    own = detector.card.classes
    groups = matches(own, wanted, renamed)
    if unknown := [name for name, group in zip(wanted, groups, strict=True) if not group]:
        advice = f"Its classes are {some(own)}; data.rename='{{NAME: {unknown[0]}}}' maps one of them."
        if len(unknown) == len(wanted):
            raise UserError(f"The detector knows none of the classes {some(unknown)}. {advice}")
        log.warning("The detector does not know %s, and finds none of those. %s", some(unknown), advice)
    matched = copy.copy(detector)
    matched._modules = {"graph": _Regrouped(detector.graph, len(own), groups).to(detector.device)}
    matched.own_card = detector.card  # type: ignore[assignment]
    matched.card = detector.card.model_copy(
        update={"classes": list(wanted), "class_ids": list(range(1, len(wanted) + 1))}
    )
    return matched
