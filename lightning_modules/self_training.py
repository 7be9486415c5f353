"""Self-training: a teacher labels foggy photos, and the student learns from augmented crops of them."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from pydantic import PositiveInt, validate_call

from faintsight.core.batches import RequiredViews
from faintsight.core.distributed import rank, world_size
from faintsight.core.errors import UserError, log
from faintsight.core.settings import ProperFraction
from faintsight.datamodules.fog.pseudo_labels import PseudoLabels
from faintsight.lightning_modules.supervised import SupervisedModule
from faintsight.lightning_modules.teaching import TrainedTeacher
from faintsight.models.fog.classes import matched_detector
from faintsight.models.predictor import Predictor
from faintsight.models.weights import load_predictor, read_card

CHUNK = 8  # photos that are labelled at a time


class SelfTrainingModule(SupervisedModule):
    """The teacher sees whole photos as they are. Those then take the place of some labelled samples.

    Args:
        checkpoint: a detector that labels the photos once, before training. Without one, the student's own averaged
            weights do, `rounds` times, at the ends of epochs.
        unlabelled: whether the photos are `data.unlabelled`. Otherwise they are the foggy views of the training
            images, which are drawn apart from their clear twins and without their labels.
        share: of the samples that are photos.
        burn_in: the first share of the updates, in which the student is not yet its own teacher.
        threshold, doubt: the scores above which a teacher's box is an object, and an ignored region.
    """

    @validate_call(config={"arbitrary_types_allowed": True})
    def __init__(
        self,
        predictor: Predictor,  # type: ignore[type-arg]
        *arguments: Any,
        checkpoint: Path | None = None,
        unlabelled: bool = True,
        share: ProperFraction = 0.3,
        burn_in: ProperFraction = 0.5,
        rounds: PositiveInt = 10,
        threshold: ProperFraction = 0.5,
        doubt: ProperFraction = 0.2,
        **keywords: Any,
    ) -> None:
        super().__init__(predictor, *arguments, **keywords)
        self.checkpoint, self.share, self.burn_in, self.rounds = checkpoint, share, burn_in, rounds
        self.threshold, self.doubt = threshold, min(doubt, threshold)
        self.views = RequiredViews(unlabelled=unlabelled)
        self.pool: PseudoLabels | None = None
        self.rounds_done = 0
        if checkpoint:
            (card := read_card(checkpoint)).refuse_another(checkpoint, "fog", None)
            predictor.card = predictor.card.with_trained_images(card.trained_on)

    @classmethod
    def config_arguments(cls, config: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        data = config["data"]
        unlabelled = bool(data["unlabelled"]) or data["foggy_labels"]
        return {"unlabelled": unlabelled, "checkpoint": TrainedTeacher.of(config).checkpoint}, config["loss"]

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if stage == "fit":
            data: Any = self.trainer.datamodule  # type: ignore[attr-defined]
            self.pool = data.pseudo_labels = PseudoLabels(data.photos(), self.share)

    def on_fit_start(self) -> None:
        assert self.pool is not None
        if self.checkpoint and not self.pool.labelled:
            teacher = load_predictor(self.checkpoint, self.device, {})
            renamed = self.trainer.datamodule.main.settings.renamed  # type: ignore[attr-defined]
            self._label(matched_detector(teacher, self.predictor.card.classes, renamed))

    def on_train_start(self) -> None:
        super().on_train_start()
        epoch = self.updates_per_epoch
        first_round = epoch * max(math.ceil(self.burn_in * self.total_updates / epoch), 1)
        if not self.checkpoint and first_round >= self.total_updates:
            raise UserError(
                f"Photos are labelled between epochs of {epoch} updates, and no epoch would begin after "
                "method.burn_in. Lower that, train for longer, or give a teacher.checkpoint."
            )

    def on_train_epoch_end(self) -> None:
        progress = (self.global_step / self.total_updates - self.burn_in) / (1 - self.burn_in)
        if not self.checkpoint and self.rounds_done <= progress * self.rounds < self.rounds:
            self.rounds_done = int(progress * self.rounds) + 1
            self.share_buffers()
            self._label(self.predictor.frozen_copy(self.inference_weights()))

    def _label(self, teacher: Predictor[Any]) -> None:
        """Each rank labels its share of the photos."""
        assert self.pool is not None
        photos, table = self.pool.photos, self.pool.table.zero_()
        for start in range(rank() * CHUNK, len(photos), world_size() * CHUNK):
            for number, found in enumerate(teacher.predict([read() for read in photos[start : start + CHUNK]]), start):
                self.pool.label(number, found, self.threshold, self.doubt)
        table.copy_(torch.as_tensor(self.trainer.strategy.reduce(table.to(self.device), reduce_op="sum")))
        objects = int(((table[..., 4] >= 0) & (table[..., 5] == 0)).sum())
        log.info("The teacher labelled %d objects in %d photos.", objects, len(photos))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        if self.pool:
            checkpoint["pseudo_labels"] = {"table": self.pool.table.clone(), "rounds": self.rounds_done}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        if self.pool:
            self.pool.table.copy_(checkpoint["pseudo_labels"]["table"])
            self.rounds_done = checkpoint["pseudo_labels"]["rounds"]
