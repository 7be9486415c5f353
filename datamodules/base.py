"""What the DataModules of both tasks share: their sources, and loaders over them."""

import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import pytorch_lightning as pl
import torch
from pydantic import NonNegativeInt, PositiveInt
from torch.utils.data import DataLoader, Sampler

from faintsight.core.batches import RequiredViews
from faintsight.core.distributed import rank, world_size
from faintsight.core.errors import UserError, log, some, suggest
from faintsight.core.files import default_root
from faintsight.core.host import usable_cores
from faintsight.core.settings import Settings
from faintsight.datamodules.datasets import EvaluationSet, TrainingSet, entries, sequences_of
from faintsight.datamodules.joining import digests, keep_scored_images_out, read_unlabelled
from faintsight.datamodules.naming import SPLITS, comparable
from faintsight.datamodules.sampling import EvaluationBatches, TrainingBatches
from faintsight.datamodules.source import Source, SourceSettings
from faintsight.datamodules.splits import SplitSettings
from faintsight.datamodules.transforms import Transform, check_transform

EVALUATION_BATCH = 8
MAX_WORKERS = 12


class LoaderSettings(Settings):
    batch_size: PositiveInt = 8  # per device
    workers: NonNegativeInt | None = None  # None: several beside a GPU, none on a CPU
    also: list[Path] = []  # more datasets: benchmarks by name, or folders
    unlabelled: Path | None = None


def _unchanged(batch: Any) -> Any:
    return batch


class BaseDataModule(pl.LightningDataModule, ABC):
    """Training crops, and whole validation and test images, from one or more datasets.

    Args:
        root: the dataset's folder.
        augment: the keys of the config's `augment` section.
        transforms: run on each whole training image before it is cropped.
        seed: of the order and the augmentation.
        settings: the other keys of the config's `data` section, such as `batch_size`, `also` or `test_list`.

    Attributes:
        sources: the datasets by name, the one at `root` first.
        known_classes: those of a trained detector, which `rename` may name as well as the datasets' own.
        limits: `limit_*_batches` by split. Unlike the Trainer's, these choose the same images for any number of ranks.
    """

    folder_source: ClassVar[type[Source[Any]]]
    named_sources: ClassVar[dict[str, type[Source[Any]]]]
    source_settings: ClassVar[type[SourceSettings]]
    augment_settings: ClassVar[type[Settings]]

    def __init__(
        self,
        root: str | os.PathLike[str],
        augment: Mapping[str, Any] | None = None,
        transforms: Sequence[Transform] = (),
        seed: int = 0,
        **settings: Any,
    ) -> None:
        super().__init__()
        self.loading, reading = LoaderSettings.take(settings, "data")
        self.augment: Any = self.augment_settings.parse(augment or {}, "augment")
        for transform in transforms:
            check_transform(transform)
        self.transforms, self.seed = transforms, seed
        self.main = self._source({"name": Path(root).name, "root": root} | reading)
        name = self.main.settings.name
        self.sources = {name if name in self.named_sources else self.main.settings.root.name: self.main}
        for other in self.loading.also:
            self._add(other, {key: value for key, value in reading.items() if key not in SplitSettings.model_fields})
        self.unlabelled: dict[Path, str] = {}
        self.known_classes: set[str] = set()
        self.limits: dict[str, float | None] = {}

    @staticmethod
    @abstractmethod
    def digest_of(path: Path) -> str:
        """The pixel hash that this task's sources give an image."""

    @abstractmethod
    def training_set(self, views: RequiredViews) -> TrainingSet: ...

    @property
    def in_sequences(self) -> bool:
        """Whether frames are scored with the help of earlier ones."""
        return False

    def inference_settings(self) -> dict[str, Any]:
        """The settings that suit a network which is trained on these crops."""
        return {}

    def _source(self, values: dict[str, Any]) -> Any:
        settings = self.source_settings.parse(values, "data")
        return self.named_sources.get(settings.name, self.folder_source)(settings)

    def _add(self, other: Path, shared: dict[str, Any]) -> None:
        named = str(other) in self.named_sources
        if not named and not other.is_dir():
            raise UserError(
                f"data.also names {other}, which is no folder or benchmark. {suggest(other.name, self.named_sources)}"
            )
        if other.name in self.sources:
            raise UserError(
                f"Two datasets are named {other.name}, so their scores would be too. Leave out or rename one."
            )
        root = default_root(other.name) if named else other
        self.sources[other.name] = self._source(shared | {"name": other.name, "root": root, "drop_repeats": True})

    @property
    def classes(self) -> list[str]:
        """The class names of a detection dataset, in the order of their labels. Reads the data if need be."""
        self.setup()
        return list(self.main.classes)

    def read(self, wanted: Sequence[str] = SPLITS, recorded: Mapping[str, Any] | None = None) -> None:
        """Read and check these splits of every source.

        Args:
            recorded: an earlier run's `split_names`, which then decide the splits.
        """
        for name, source in self.sources.items():
            if source is not self.main and self.main.classes:
                source.settings = source.settings.model_copy(update={"classes": self.main.classes})
            source.read(wanted, (recorded or {}).get("" if source is self.main else name))
        if len(self.sources) > 1:
            keep_scored_images_out(list(self.sources.values()))
        # A test inherits its run's `rename`, whose classes another dataset need not have.
        if "train" in wanted and not recorded:
            self._refuse_idle_renames()
        for source in self.sources.values():
            for reason, paths in source.left_out().items():
                names = some([path.relative_to(source.settings.root) for path in paths])
                log.warning(
                    "Left out %d of the files in %s, which %s: %s.", len(paths), source.settings.root, reason, names
                )
        if self.loading.unlabelled and "train" in wanted:
            self.unlabelled = read_unlabelled(self.loading.unlabelled, self.digest_of, self.digests("val", "test"))

    def _refuse_idle_renames(self) -> None:
        stated = self.known_classes.union(*(source.stated_classes for source in self.sources.values()))
        for name in self.main.settings.rename or {}:
            if comparable(name) not in map(comparable, stated):
                choices = suggest(name, stated) if stated else "Mask images have none; see data.mask_values."
                raise UserError(f"data.rename names the class {name}, which the dataset lacks. {choices}")

    def setup(self, stage: str | None = None) -> None:
        if not self.main.splits:
            self.read()

    def counts(self) -> dict[str, int]:
        return {split: len(entries(list(self.sources.values()), split)) for split in self.main.splits}

    def digests(self, *splits: str) -> set[str]:
        """The pixel hashes of these splits' images. Unlabelled images count as training images."""
        return digests(list(self.sources.values()), *splits) | set(
            self.unlabelled.values() if "train" in splits else ()
        )

    def fingerprints(self) -> dict[str, str]:
        """For each split, a name that two DataModules share only if they hold the same images and labels."""
        parts = {split: [source.fingerprint(split) for source in self.sources.values()] for split in self.main.splits}
        if self.unlabelled:
            parts["train"].append(hashlib.sha256("".join(self.unlabelled.values()).encode()).hexdigest()[:12])
        return {split: "+".join(own) for split, own in parts.items()}

    def facts(self) -> dict[str, Any]:
        """What `run.json` records of the data."""
        tests = {
            name: {
                "root": str(source.settings.root),
                "images": len(source.splits["test"]),
                "fingerprint": source.fingerprint("test"),
            }
            for name, source in self.sources.items()
        }
        records = (record for source in self.sources.values() for part in source.splits.values() for record in part)
        densities = sorted({record.beta for record in records if hasattr(record, "beta")})
        facts = {"images": self.counts(), "fingerprints": self.fingerprints(), "densities": densities}
        return facts | ({"test_sets": tests} if len(tests) > 1 else {})

    def split_names(self) -> dict[str, dict[str, list[str]]]:
        """The images' names by source and split. The main source has the empty name."""
        return {
            "" if source is self.main else name: {
                split: list(dict.fromkeys(record.name for record in records))
                for split, records in source.splits.items()
            }
            for name, source in self.sources.items()
        }

    def train_dataloader(self) -> DataLoader[Any]:
        trainer: Any = self.trainer

        def progress() -> tuple[int, int]:
            loop, batches = trainer.fit_loop, trainer.fit_loop.epoch_loop.batch_progress
            within_epoch = loop.epoch_progress.current.started > loop.epoch_progress.current.processed
            resumed = loop.epoch_loop.restarting and within_epoch and not batches.is_last_batch
            return trainer.current_epoch, batches.current.processed if resumed else 0

        dataset = self.training_set(getattr(trainer.lightning_module, "views", RequiredViews()))
        batches = TrainingBatches(len(dataset), self.loading.batch_size, self.seed, progress, rank(), world_size())
        return self._loader(dataset, batches, training=True)

    def val_dataloader(self) -> Any:
        """The validation images of all sources together; no loader where there are none."""
        loader = self.evaluation_loader(list(self.sources.values()), "val", self.limits.get("val"))
        return loader if len(loader) else []

    def test_dataloader(self) -> dict[str, DataLoader[Any]]:
        """A loader for each source, by its name."""
        return {
            name: self.evaluation_loader([source], "test", self.limits.get("test"))
            for name, source in self.sources.items()
        }

    def evaluation_loader(self, sources: Sequence[Source[Any]], split: str, limit: float | None) -> DataLoader[Any]:
        chosen = entries(sources, split)
        dataset = EvaluationSet(chosen, sequences_of(chosen) if self.in_sequences else None)
        batches = EvaluationBatches(len(dataset), EVALUATION_BATCH, rank(), world_size(), limit, dataset.sequences)
        return self._loader(dataset, batches, training=False)

    def _loader(self, dataset: TrainingSet | EvaluationSet, batches: Sampler[Any], training: bool) -> DataLoader[Any]:
        on_gpu = self.trainer is not None and self.trainer.strategy.root_device.type == "cuda"
        workers = self.loading.workers
        if workers is None:
            workers = min(MAX_WORKERS, usable_cores() // max(torch.cuda.device_count(), 1)) if on_gpu else 0
        for source, record in dataset.entries if workers else ():
            source.before_fork(record)
        return DataLoader(
            dataset,
            sampler=batches,
            batch_size=None,
            collate_fn=_unchanged,
            num_workers=workers,
            multiprocessing_context="fork" if workers else None,  # Forked workers share the cache.
            persistent_workers=training and workers > 0,
            pin_memory=training and on_gpu,
            generator=torch.Generator(),  # Or each epoch would draw from the global one.
        )
