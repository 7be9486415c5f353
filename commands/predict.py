"""Predict images, sequences and live sources, and write masks or boxes with their tracks and overlays."""

import hashlib
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from pydantic import NonNegativeFloat

from faintsight.commands.config.schema import WeightsConfig
from faintsight.commands.networks import trained_predictor
from faintsight.core.addresses import is_live, reveal
from faintsight.core.errors import UserError, log
from faintsight.core.host import keep_freed_memory
from faintsight.core.nested import flattened
from faintsight.core.outputs import refuse_inside_inputs
from faintsight.core.settings import Settings
from faintsight.core.streams import RETRY_SECONDS, Stream
from faintsight.core.terminal import shell_path
from faintsight.datamodules.sources import Source, as_sequences, describe_passed_over, find_sources
from faintsight.models import READY_DETECTOR, SHIPPED
from faintsight.models.predictor import Predictor
from faintsight.models.weights import locate
from faintsight.reporting.pipeline import Pipeline, started
from faintsight.reporting.prediction_folder import PredictionFolder, opened_folder
from faintsight.reporting.predictions import FILES, PredictionFiles


class Config(WeightsConfig):
    source: str
    overlays: bool


class _LiveSettings(Settings):
    retry_seconds: NonNegativeFloat | None = None


def _settings(cfg: Config, predictor: Predictor[Any], files: PredictionFiles, source: str) -> dict[str, Any]:
    """All that decides the results."""
    with locate(cfg.checkpoint or SHIPPED).open("rb") as file:
        weights = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    inference = predictor.settings.model_dump() | {"bf16": predictor.bf16}
    settings = {"source": source, "weights": weights, "overlays": cfg.overlays, "inference": inference}
    return flattened(settings | {"listed": files.found, "columns": next(iter(files.tables.values())).head.strip()})


def run(cfg: Config) -> None:
    live, inference = _LiveSettings.take(cfg.inference, "inference")
    retry_seconds = RETRY_SECONDS if live.retry_seconds is None else live.retry_seconds
    stream = Stream(reveal(cfg.source), retry_seconds) if is_live(cfg.source) else None
    sources, others = ([Source(Path(), stream.name, "stream", "")], []) if stream else find_sources(Path(cfg.source))
    if cfg.output and PredictionFolder(cfg.output).started and not stream:
        refuse_inside_inputs(dict(cfg))
    else:
        cfg.check_output()
    default = READY_DETECTOR if cfg.task == "fog" else SHIPPED
    if not cfg.checkpoint:
        used = f"the ready detector {default}" if cfg.task == "fog" else "the infrared model that comes with Faintsight"
        log.info("Using %s. For your own, give checkpoint=RUN.", used)
    cfg = cfg.model_copy(update={"checkpoint": cfg.checkpoint or default, "inference": inference})
    predictor = trained_predictor(cfg, cfg.trainer.device)
    files = FILES[predictor.card.task](predictor.card, cfg.inference.get("threshold"))
    settings = _settings(cfg, predictor, files, stream.name if stream else str(Path(cfg.source).resolve()))
    if settings["inference.temporal"] and not stream:
        sources = as_sequences(sources)
    for line in describe_passed_over(others):
        log.warning("%s", line)
    keep_freed_memory()
    with ExitStack() as stack:
        if stream:  # One that cannot be opened leaves no folder.
            frames = started(stack.enter_context(closing(iter(stream))))
        folder = stack.enter_context(opened_folder(cfg.output, not stream, settings, sources, others, files.tables))
        pipeline = Pipeline(predictor, files, folder, cfg.overlays)
        faults = pipeline.live(sources[0], stream, frames) if stream else pipeline.run(sources)
    images, found = sum(done.frames for done in folder.done.values()), sum(done.found for done in folder.done.values())
    log.info("Images: %d. Found %s: %d.\nFiles: %s", images, files.found, found, shell_path(folder.path))
    if faults:
        raise UserError("\n".join(faults))
