"""Score predictions from anywhere: two mask folders, or COCO results and annotations."""

from pathlib import Path

from faintsight.commands.config.schema import CommandConfig
from faintsight.core.errors import UserError
from faintsight.core.nested import Values
from faintsight.core.run_folder import RunFolder
from faintsight.metrics.per_image import scalars
from faintsight.reporting.document import Document
from faintsight.reporting.formats import finish_run
from faintsight.reporting.scoring import score_boxes, score_masks


class Config(CommandConfig):
    predictions: Path
    truth: Path
    inference: Values


def run(cfg: Config) -> None:
    predictions, truth = cfg.predictions, cfg.truth
    for path in (predictions, truth):
        if not path.exists():
            raise UserError(f"{path} does not exist. Give two folders of masks, or two COCO JSON files.")
    cfg.check_output()
    document = Document("Scores")
    if truth.suffix.lower() == ".json":
        results = score_boxes(document, predictions, truth, cfg.data)
    else:
        results = score_masks(document, predictions, truth, cfg.data, cfg.inference["threshold"])
    document.summary = f"{predictions} against {truth}: {len(results['image_id'])} images."
    finish_run(RunFolder(cfg.claim_output()), scalars(results, "test"), document)
