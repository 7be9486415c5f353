"""Cutting training crops where the network raises false alarms."""

from typing import Any

import cv2
import numpy as np
import pytorch_lightning as pl
import torch
from pydantic import PositiveInt, validate_call

from faintsight.core.errors import UserError
from faintsight.models.infrared.blobs import find_blobs

DOUBT = np.array([0.02], np.float32)  # A training frame has few real false alarms, so near ones count too.
KEPT = 6  # places in each frame
CHUNK = 16


class HardCrops(pl.Callback):
    """Predicts every training frame a few times in a run, and notes the strongest responses away from targets.

    Crops that are not placed on a target then go to one of those, half of the time. The notes are in the checkpoint.

    Args:
        rounds: how often, at even steps of the run.
    """

    @validate_call
    def __init__(self, rounds: PositiveInt = 2) -> None:
        self.rounds, self.done = rounds, 0
        self.places = torch.empty(0)

    def setup(self, trainer: Any, pl_module: Any, stage: str) -> None:
        if not hasattr(data := trainer.datamodule, "false_alarms"):
            raise UserError("callbacks=hard_crops is for the infrared task. Leave it out.")
        if stage == "fit":  # Loader workers share the tensor, so it is only ever changed in place.
            self.places = data.false_alarms = torch.full((data.counts()["train"], KEPT, 2), -1).share_memory_()

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        due = min(trainer.global_step * (self.rounds + 1) // pl_module.total_updates, self.rounds)
        if due > self.done and trainer.global_step < pl_module.total_updates:
            self.done = due
            self._search(trainer.train_dataloader.dataset, pl_module)

    def _search(self, crops: Any, pl_module: Any) -> None:
        predictor, modes = pl_module.predictor, [(layer, layer.training) for layer in pl_module.predictor.modules()]
        pl_module.share_buffers()
        predictor.eval()
        self.places.fill_(-1)
        for start in range(0, len(crops), CHUNK):
            images, masks = zip(*map(crops.frame_and_mask, crops.entries[start : start + CHUNK]), strict=True)
            with torch.compiler.set_stance("force_eager"):
                results = predictor.predict(images)
            for own, result, mask in zip(self.places[start:], results, masks, strict=False):
                away = cv2.dilate(mask.view(np.uint8), np.ones((9, 9), np.uint8)) == 0
                blobs = find_blobs(result.probabilities * away, DOUBT)
                strongest = blobs.centroids[np.argsort(-blobs.peaks)[: len(own)], ::-1]
                own[: len(strongest)] = torch.from_numpy(strongest.astype(np.int64))
        for layer, training in modes:
            layer.training = training

    def state_dict(self) -> dict[str, Any]:
        return {"done": self.done, "places": self.places.clone()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.done = state_dict["done"]
        if self.places.numel():
            self.places.copy_(state_dict["places"])
