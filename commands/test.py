"""Score weights on the test split of their own dataset, or of another."""

from functools import partial
from pathlib import Path
from typing import Self

from faintsight.commands.config.schema import RunConfig
from faintsight.commands.config.stored import over_stored, overrides, stored_config
from faintsight.commands.data import make_data
from faintsight.commands.networks import trained_predictor
from faintsight.commands.training.trainer import make_trainer, on_every_rank, own_callbacks, own_loggers
from faintsight.core.distributed import is_rank_zero, on_rank_zero
from faintsight.core.errors import UserError, log
from faintsight.core.nested import Values, within
from faintsight.core.run_folder import RunFolder
from faintsight.core.terminal import shell_path
from faintsight.datamodules.base import BaseDataModule
from faintsight.datamodules.held_out import read_test_split, refuse_trained_images
from faintsight.datamodules.splits import SplitSettings
from faintsight.lightning_modules.evaluation import EvaluationModule
from faintsight.models.card import Card
from faintsight.models.fog.classes import matched_detector
from faintsight.reporting.document import Document
from faintsight.reporting.formats import finish_run
from faintsight.reporting.test_report import score_and_illustrate

_NEVER_STORED = ("command", "checkpoint", "inference", "allow_trained_images", "trainer", "callbacks", "logger")


class Config(RunConfig):
    checkpoint: Path

    @classmethod
    def from_values(cls, values: Values) -> Self:
        """The run's own config, for its data and for reports, with the user's keys."""
        cfg = super().from_values(values)
        stored = stored_config(cfg.checkpoint)
        if not stored or stored["task"] != cfg.task:
            if not cfg.data["root"]:
                raise UserError(
                    f"{cfg.checkpoint} lies in no run folder, so say what to score: data=NAME or data.root=DIR."
                )
            return cfg
        keys = [key for key in overrides(values, stored) if within(key, ["data", "model"])]
        keys += ["data", "experiment"] if cfg.chose("experiment") and cfg.experiment != stored["experiment"] else []
        merged: Values = over_stored(stored, values, [*keys, *_NEVER_STORED, "given"]) | {"written": keys}
        if not cfg.chose("trainer.limit_test_batches"):
            merged["trainer"]["limit_test_batches"] = stored["trainer"]["limit_test_batches"] or None
        return super().from_values(merged)


def run(cfg: Config) -> None:
    cfg.check_output()
    on_every_rank(partial(_test, cfg), cfg.trainer)


def _is_as_published(card: Card) -> bool:
    """Such a detector is scored on the data's classes. Any other brings its own."""
    return card.network == "ready" and not card.trained_on


def _test_data(cfg: Config, card: Card) -> BaseDataModule:
    of_weights: Values = {"stretch": card.inference.get("stretch", False)} if card.classes else {}
    of_weights |= {"classes": card.classes} if card.classes and not _is_as_published(card) else {}
    chosen = [key for key in SplitSettings.model_fields if cfg.chose(f"data.{key}")]
    chosen += ["root"] if cfg.chose("data") else []
    recorded = own_run.read_splits() if (own_run := RunFolder.holding(cfg.checkpoint)) else None
    data = read_test_split(partial(make_data, cfg, **of_weights), chosen, card.trained_on, recorded)
    data.limits["test"] = cfg.trainer.limit_test_batches
    return data


def _test(cfg: Config) -> None:
    predictor, callbacks = trained_predictor(cfg, cfg.trainer.device, bf16=False), own_callbacks(cfg)
    data = _test_data(cfg, predictor.card)
    if _is_as_published(predictor.card):
        predictor = matched_detector(predictor, data.main.classes, data.main.settings.renamed)
    root, count = data.main.settings.root, data.counts()["test"]
    log.info(
        "Scoring %d images from %s.", count, ", ".join(shell_path(own.settings.root) for own in data.sources.values())
    )
    refuse_trained_images(() if cfg.allow_trained_images else predictor.card.trained_on, data)
    silent = make_trainer(cfg)
    folder = RunFolder(on_rank_zero(cfg.claim_output))
    trainer = make_trainer(cfg, callbacks=callbacks, logger=own_loggers(cfg, folder.path), enable_checkpointing=True)
    document = Document(f"Test on {root.name}", f"{cfg.checkpoint} on {count} images.")
    scores = score_and_illustrate(trainer, silent, EvaluationModule(predictor), data, document, folder.path)
    if is_rank_zero():
        folder.write_config(cfg.values())
        folder.write_environment()
        folder.add_facts(data.facts())
        finish_run(folder, scores, document)
