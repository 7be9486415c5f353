"""Predict images and sequences, and write masks or boxes with overlays."""

import hashlib
from contextlib import ExitStack, suppress
from pathlib import Path

from faintsight.commands.config.schema import WeightsConfig
from faintsight.commands.networks import trained_predictor
from faintsight.commands.outputs import check_output, new_folder, refuse_inside_inputs
from faintsight.core.errors import UserError, log
from faintsight.core.files import flattened
from faintsight.core.host import keep_freed_memory
from faintsight.core.terminal import shell_path
from faintsight.datamodules.sources import describe_passed_over, find_sources
from faintsight.models import SHIPPED
from faintsight.models.weights import locate
from faintsight.reporting.pipeline import Pipeline
from faintsight.reporting.prediction_folder import PredictionFolder
from faintsight.reporting.predictions import FILES


class Config(WeightsConfig):
    source: Path
    overlays: bool


def run(cfg: Config) -> None:
    sources, others = find_sources(cfg.source)
    if cfg.output and PredictionFolder(cfg.output).started:
        refuse_inside_inputs(dict(cfg))
    else:
        check_output(cfg)
    if not cfg.checkpoint:
        if cfg.task == "fog":
            raise UserError(f"No detector comes with Faintsight. For experiment={cfg.experiment}, give checkpoint=RUN.")
        log.info("Using the infrared model that comes with Faintsight. For your own, give checkpoint=RUN.")
    checkpoint = cfg.checkpoint or SHIPPED
    predictor = trained_predictor(cfg.model_copy(update={"checkpoint": checkpoint}), cfg.trainer.device)
    files = FILES[predictor.card.task](predictor.card, cfg.inference.get("threshold"))
    with locate(checkpoint).open("rb") as file:
        weights = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    inference = predictor.settings.model_dump() | {"bf16": predictor.bf16}
    settings = {"source": str(cfg.source.resolve()), "weights": weights, "overlays": cfg.overlays}
    settings = flattened(settings | {"inference": inference, "listed": files.found})
    for line in describe_passed_over(others):
        log.warning("%s", line)
    keep_freed_memory()
    with ExitStack() as stack:

        def opened(path: Path) -> PredictionFolder:
            return stack.enter_context(PredictionFolder(path).opened(settings, sources, others, files.tables))

        folder = opened(cfg.output) if cfg.output else None
        for path in sorted(Path("runs").absolute().glob("predict-*"), reverse=True):
            with suppress(UserError):  # Without output=, the newest stopped prediction that is this one goes on.
                folder = folder or (opened(path) if PredictionFolder(path).stopped else None)
        folder = folder or opened(new_folder("predict"))
        place = shell_path(folder.path)
        if folder.done:
            log.info("%d of %d files are done already in %s.", len(folder.done), len(sources), place)
        try:
            faults = Pipeline(predictor, files, folder, cfg.overlays).run(sources)
        except KeyboardInterrupt:
            log.info("%d of %d files are done in %s. The same command goes on.", len(folder.done), len(sources), place)
            raise
    frames, found = sum(done.frames for done in folder.done.values()), sum(done.found for done in folder.done.values())
    log.info("Images: %d. Found %s: %d.\nFiles: %s", frames, files.found, found, place)
    if faults:
        raise UserError("\n".join(faults))
