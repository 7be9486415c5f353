"""The infrared training set: standardised crops with their masks."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from faintsight.core.batches import UNSEARCHED, Boxes, SegBatch
from faintsight.datamodules.datasets import Entry, TrainingSet
from faintsight.datamodules.infrared.augment import Augmenter, LabelledFrame
from faintsight.datamodules.infrared.growing import grow_mask
from faintsight.datamodules.transforms import apply_transforms
from faintsight.models.infrared.blobs import mask_blobs
from faintsight.models.infrared.frames import Scene
from faintsight.models.infrared.segmenter import SegmenterSettings

REDRAWN = 0.25  # share of the draws of unsearched frames that go to one with false alarms instead


def _stack(crops: Sequence[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.stack(crops))[:, None].float()


@dataclass
class InfraredCrops(TrainingSet):
    """Crops of frames that are standardised as `inference` says.

    Attributes:
        false_alarms: (frames, N, 2) xy of places to crop at, or negative.
    """

    augmenter: Augmenter
    inference: SegmenterSettings
    false_alarms: Tensor | None = None

    def __post_init__(self) -> None:
        self._rows = {id(record): row for row, (_, record) in enumerate(self.entries)}
        self._grown: dict[int, np.ndarray] = {}  # the target pixels of frames with boxes or points
        self._scenes: dict[int, Scene] = {}  # the statistics of frames that needed no mending, without their pixels

    def frame_and_mask(self, entry: Entry) -> tuple[np.ndarray, np.ndarray]:
        """A whole frame and the (H, W) bool mask that it is trained on, which boxes and points are grown into."""
        source, record = entry
        frame, truth = source.load(record)
        if not isinstance(truth, Boxes):
            return frame, truth
        if id(record) not in self._grown:
            self._grown[id(record)] = np.flatnonzero(grow_mask(frame, truth, self.inference.polarity))
        mask = np.zeros(frame.shape[:2], bool)
        mask.flat[self._grown[id(record)]] = True
        return frame, mask

    def _scene(self, row: int, frame: np.ndarray) -> Scene:
        if known := self._scenes.get(row):
            return known._replace(pixels=frame[known.window])
        scene = self.inference.scene(frame)
        if np.array_equal(scene.pixels, frame[scene.window]):
            self._scenes[row] = scene._replace(pixels=np.empty(0))
        return scene

    def _transformed(self, scene: Scene, mask: np.ndarray, rng: np.random.Generator) -> LabelledFrame:
        frame = cv2.normalize(scene.pixels, np.empty(0), 0, 1, cv2.NORM_MINMAX, cv2.CV_32F).clip(0, 1)
        frame, mask = apply_transforms(self.transforms, frame, mask, int(rng.integers(1 << 32)))
        mask = np.ascontiguousarray(mask > 0)
        return LabelledFrame(self.inference.measured(frame), mask, mask_blobs(mask).boxes)

    def _crop(
        self, scene: Scene, mask: np.ndarray, targets: np.ndarray, false_alarms: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """A standardised crop and its mask. The labels are in the whole frame's pixels."""
        mask, corner = mask[scene.window], np.array([span.start for span in scene.window[::-1]])
        if self.transforms:
            return self.augmenter(self._transformed(scene, mask, rng), rng)
        labelled = LabelledFrame(scene, mask, targets - np.tile(corner, 2), false_alarms - corner)
        return self.augmenter(labelled, rng)

    def _row(self, entry: Entry, rng: np.random.Generator) -> int:
        row = self._rows[id(entry[1])]
        if self.false_alarms is None or self.false_alarms[row, 0, 0] != UNSEARCHED or rng.random() >= REDRAWN:
            return row
        known = np.flatnonzero(self.false_alarms.numpy()[:, 0, 0] >= 0)
        return int(rng.choice(known)) if len(known) else row

    def labelled_batch(self, drawn: Sequence[tuple[Entry, np.random.Generator]]) -> SegBatch:
        crops = []
        for entry, rng in drawn:
            source, record = self.entries[row := self._row(entry, rng)]
            frame, mask = self.frame_and_mask((source, record))
            places = np.zeros((0, 2), int) if self.false_alarms is None else self.false_alarms[row].numpy()
            crops.append(self._crop(self._scene(row, frame), mask, record.targets, places[places[:, 0] >= 0], rng))
        return SegBatch(_stack([frame for frame, _ in crops]), _stack([mask for _, mask in crops]))

    def unlabelled_batch(self, drawn: Sequence[tuple[np.ndarray, np.random.Generator]]) -> Tensor:
        nothing = np.zeros((0, 4), int), np.zeros((0, 2), int)
        scenes = ((self.inference.scene(image), np.zeros(image.shape[:2], bool), rng) for image, rng in drawn)
        return _stack([self._crop(scene, mask, *nothing, rng)[0] for scene, mask, rng in scenes])
