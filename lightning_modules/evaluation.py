"""The one evaluation loop: validation during training, final scores and `command=test`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from pytorch_lightning.trainer.states import TrainerFn
from torchmetrics import Metric

from faintsight.core.batches import EvalBatch
from faintsight.core.errors import UserError, log
from faintsight.core.frames import Frame
from faintsight.datamodules.base import BaseDataModule
from faintsight.metrics.detection import DetectionMetrics
from faintsight.metrics.infrared import CURVE_THRESHOLDS, InfraredMetrics
from faintsight.metrics.per_image import Results, scalars
from faintsight.models.predictor import Predictor
from faintsight.models.sequences import Follower, follower


class EvaluationModule(pl.LightningModule):
    """Scores a predictor on whole images, in float32 whatever the Trainer's precision.

    Attributes:
        results: the latest evaluation's curves and tables, under `val` or `test`. With several test loaders, also
            under `test/<name>`; `test` is then the first.
        scores: the single numbers among them, as they are logged: `val/iou`, `test/map50`.
    """

    def __init__(self, predictor: Predictor[Any]) -> None:
        super().__init__()
        self.predictor = predictor
        self.results: dict[str, Results] = {}
        self.scores: dict[str, float] = {}
        self._sequence: tuple[int, Follower] | None = None
        self._metrics: dict[int, Metric] = {}  # by loader. Not submodules: their records stay on the host.

    def make_metric(self) -> Metric:
        if self.predictor.card.task == "fog":
            return DetectionMetrics(len(self.predictor.card.classes))
        settings: Any = self.predictor.settings
        return InfraredMetrics(settings.threshold, CURVE_THRESHOLDS if self.trainer.testing else ())

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        if isinstance(batch, EvalBatch):  # The predictor prepares whole images on the host.
            return batch
        return super().transfer_batch_to_device(batch, device, dataloader_idx)

    def share_buffers(self) -> None:
        """Give every rank the BatchNorm statistics of rank zero, so that all score the same network."""
        if self.trainer.world_size > 1:
            for buffer in self.predictor.buffers():
                torch.distributed.broadcast(buffer, 0)

    def on_validation_start(self) -> None:
        if self.trainer.state.fn == TrainerFn.FITTING:
            self.share_buffers()

    def validation_step(self, batch: EvalBatch, batch_idx: int, dataloader_idx: int = 0) -> None:
        if batch_idx == 0:
            self._metrics[dataloader_idx], self._sequence = self.make_metric(), None
        with torch.compiler.set_stance("force_eager"):  # Or each frame size would be compiled anew.
            found = list(self._followed(batch)) if batch.frames else self.predictor.predict(batch.images)
        self._metrics[dataloader_idx].update(batch.ids, found, batch.truths)

    def _followed(self, batch: EvalBatch) -> Iterator[np.ndarray]:
        """Probabilities that lie above the threshold exactly at the targets which `predict` gives for a video."""
        assert batch.frames
        if self._sequence is None or self._sequence[0] != batch.frames[0][0]:  # A batch lies within one sequence.
            self._sequence = batch.frames[0][0], follower(self.predictor)
        following = self._sequence[1]
        for image, (_, number), seen in zip(batch.images, batch.frames, following.observe(batch.images), strict=True):
            found = following.follow(Frame(image, number, None), seen).found
            yield found.mask * np.maximum(found.probabilities, np.nextafter(np.float32(found.threshold), 1))

    def test_step(self, batch: EvalBatch, batch_idx: int, dataloader_idx: int = 0) -> None:
        EvaluationModule.validation_step(self, batch, batch_idx, dataloader_idx)

    def on_validation_epoch_end(self) -> None:
        self._log_scores("val", self.trainer.val_dataloaders)

    def on_test_epoch_end(self) -> None:
        self._log_scores("test", self.trainer.test_dataloaders)

    def _log_scores(self, split: str, loaders: Any) -> None:
        computed = {index: dict(metric.compute()) for index, metric in self._metrics.items()}
        self._metrics = {}
        self.results = {split: computed[0]} if 0 in computed else {}
        if isinstance(loaders, dict) and len(loaders) > 1:
            self.results |= {f"{split}/{list(loaders)[index]}": results for index, results in computed.items()}
        self.scores = {key: value for name, own in self.results.items() for key, value in scalars(own, name).items()}
        self.log_dict(self.scores, sync_dist=True, reduce_fx="max")  # All ranks hold the same scores.


class _ThresholdSearch(EvaluationModule):
    def make_metric(self) -> Metric:
        return InfraredMetrics(None, [step / 50 for step in range(1, 50)])


def calibrate(predictor: Any, data: BaseDataModule, trainer: pl.Trainer, limit: float | None = None) -> None:
    """Give an infrared filter the threshold with the best IoU (for boxes or points, `target_f1`) on the validation
    images or, without any, on `limit` batches of the training images. Those count as trained on.
    """
    if predictor.card.task != "infrared":
        raise UserError(f"model={predictor.card.network} has no weights to train. Give it at least one parameter.")
    split, search = "val" if data.counts()["val"] else "train", _ThresholdSearch(predictor)
    loader = data.evaluation_loader(
        list(data.sources.values()), split, limit if split == "train" else data.limits.get("val") or None
    )
    trainer.validate(search, loader, verbose=False)
    chosen = {"threshold": round(float(search.results["val"]["threshold"][0]), 6)}
    log.info("The best threshold on the %s split is %g.", split, chosen["threshold"])
    predictor.change_settings(**chosen)
    predictor.card = predictor.card.with_trained_images(data.digests(split))
