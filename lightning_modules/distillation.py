"""Distillation: an infrared network learns from the labels and from a trained network's probabilities."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import torch
from pydantic import NonNegativeFloat, validate_call
from torch import Tensor

from faintsight.core.batches import SegBatch
from faintsight.lightning_modules.base import BaseModule
from faintsight.lightning_modules.teaching import TrainedTeacher
from faintsight.models import SHIPPED
from faintsight.models.infrared.loss import soft_cross_entropy
from faintsight.models.infrared.segmenter import logit_maps
from faintsight.models.predictor import Predictor
from faintsight.models.registry import build
from faintsight.models.weights import read_weights


class DistillationModule(BaseModule):
    """The teacher sees the same crops. What it was trained on counts as trained on for the student too.

    Args:
        checkpoint: the teacher's weights.
        weight: of the distillation term, beside the loss on the labels.
    """

    @validate_call(config={"arbitrary_types_allowed": True})
    def __init__(
        self,
        predictor: Predictor,  # type: ignore[type-arg]
        *arguments: Any,
        checkpoint: Path = SHIPPED,
        weight: NonNegativeFloat = 1.0,
        **keywords: Any,
    ) -> None:
        super().__init__(predictor, *arguments, **keywords)
        card, state = read_weights(checkpoint)
        card.refuse_another(checkpoint, "infrared", None)
        self.teacher, self.weight = build(card).network.requires_grad_(False).eval(), weight
        self.teacher.load_state_dict(state)
        predictor.card = predictor.card.with_trained_images(card.trained_on)

    @classmethod
    def config_arguments(cls, config: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        return {"checkpoint": TrainedTeacher.of(config).checkpoint or SHIPPED}, config["loss"]

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.teacher.eval()
        return self

    def training_step(self, batch: SegBatch, batch_idx: int) -> Tensor:
        with torch.no_grad():
            taught = logit_maps(self.teacher, batch.images)[0]
        predictor: Any = self.predictor
        maps = logit_maps(predictor.network, batch.images)
        terms = predictor.terms_of(maps, batch.targets, self.loss)
        return self.log_losses(terms | {"distillation": self.weight * soft_cross_entropy(maps[0], taught)})
