"""Cutting training crops where the network raises false alarms."""

from itertools import batched
from typing import Any

import cv2
import numpy as np
import pytorch_lightning as pl
import torch
from pydantic import PositiveInt, validate_call

from faintsight.core.batches import UNSEARCHED
from faintsight.core.errors import UserError
from faintsight.models.infrared.blobs import find_blobs

DOUBT = np.array([0.02], np.float32)  # A training frame has few real false alarms, so near ones count too.
KEPT = 6  # places in each frame
CHUNK = 16
REACH = 1.5  # pixels searched for each one trained on, which takes about half as long as that training


class HardCrops(pl.Callback):
    """Predicts the training frames a few times in a run, and notes the strongest responses away from targets.

    Crops that are not placed on a target then go to one of those, half of the time. The notes are in the checkpoint.
    Where the frames are many for the run's length, each search takes another sample of them.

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
        self._search_if_due(trainer, pl_module)

    def on_train_batch_start(self, trainer: Any, pl_module: Any, *_: Any) -> None:
        """Workers read ahead, so only a search between epochs repeats exactly. But a video's epoch may never end."""
        if pl_module.updates_per_epoch * (self.rounds + 1) > pl_module.total_updates:
            self._search_if_due(trainer, pl_module)

    def _search_if_due(self, trainer: Any, pl_module: Any) -> None:
        due = min(trainer.global_step * (self.rounds + 1) // pl_module.total_updates, self.rounds)
        if due > self.done and trainer.global_step < pl_module.total_updates:
            self.done, data, crops = due, trainer.datamodule, trainer.train_dataloader.dataset
            batches = pl_module.total_updates * pl_module.batches_per_update / (self.rounds + 1)
            pixels = REACH * batches * data.loading.batch_size * data.augment.size**2
            rows = np.random.default_rng([crops.seed, due]).permutation(len(crops)).tolist()
            self._search(crops, rows, pixels, pl_module)

    def _search(self, crops: Any, rows: list[int], pixels: float, pl_module: Any) -> None:
        """Take the frames in these rows of the training set, until they add up to so many pixels."""
        predictor, modes = pl_module.predictor, [(layer, layer.training) for layer in pl_module.predictor.modules()]
        pl_module.share_buffers()
        predictor.eval()
        places = torch.full_like(self.places, UNSEARCHED)
        for chunk in batched(rows, CHUNK, strict=False):
            images, masks = zip(*(crops.frame_and_mask(crops.entries[row]) for row in chunk), strict=True)
            with torch.compiler.set_stance("force_eager"):
                results = predictor.predict(images)
            for row, result, mask in zip(chunk, results, masks, strict=True):
                away = cv2.dilate(mask.view(np.uint8), np.ones((9, 9), np.uint8)) == 0
                blobs = find_blobs(result.probabilities * away, DOUBT)
                strongest = blobs.centroids[np.argsort(-blobs.peaks)[:KEPT], ::-1]
                places[row] = -1
                places[row, : len(strongest)] = torch.from_numpy(strongest.astype(np.int64))
            if (pixels := pixels - sum(mask.size for mask in masks)) <= 0:
                break
        self.places.copy_(places)
        for layer, training in modes:
            layer.training = training

    def state_dict(self) -> dict[str, Any]:
        return {"done": self.done, "places": self.places.clone()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        self.done = state_dict["done"]
        if self.places.numel():
            self.places.copy_(state_dict["places"])
