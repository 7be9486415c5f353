"""Score predictions from anywhere: two mask folders, or COCO results and annotations."""

from pathlib import Path

from faintsight.commands.config.compose import Values
from faintsight.commands.config.schema import CommandConfig
from faintsight.commands.outputs import check_output, claim_output
from faintsight.core.errors import UserError
from faintsight.core.run_folder import RunFolder
from faintsight.metrics.per_image import Results, scalars
from faintsight.reporting.document import Document
from faintsight.reporting.formats import finish_run


class Config(CommandConfig):
    predictions: Path
    truth: Path
    inference: Values


def _masks(predictions: Path, truth: Path, cfg: Config, document: Document) -> Results:
    from faintsight.datamodules.infrared.scored import mask_pairs
    from faintsight.metrics.infrared import CURVE_THRESHOLDS, InfraredMetrics
    from faintsight.models.infrared.segmenter import SegmenterSettings
    from faintsight.reporting.infrared import curves

    given = {} if cfg.inference["threshold"] is None else {"threshold": cfg.inference["threshold"]}
    graded, pairs = mask_pairs(predictions, truth, cfg.data["test_list"] and Path(cfg.data["test_list"]))
    metric = InfraredMetrics(SegmenterSettings.parse(given, "inference").threshold, CURVE_THRESHOLDS if graded else ())
    for index, (probabilities, mask) in enumerate(pairs):
        metric.update([index], [probabilities], [mask])
    results = metric.compute()
    document.pictures += curves(results) if graded else []
    return results


def _boxes(predictions: Path, truth: Path, cfg: Config, document: Document) -> Results:
    from faintsight.datamodules.fog.scored import box_pairs
    from faintsight.metrics.detection import DetectionMetrics
    from faintsight.reporting.fog import class_table, precision_recall

    classes, detections, truths = box_pairs(predictions, truth)
    metric = DetectionMetrics(len(classes))
    metric.update(range(len(truths)), detections, truths)
    results = metric.compute()
    document.tables.append(class_table(results, classes))
    document.pictures.append(precision_recall(results, classes))
    return results


def run(cfg: Config) -> None:
    predictions, truth = cfg.predictions, cfg.truth
    for path in (predictions, truth):
        if not path.exists():
            raise UserError(f"{path} does not exist. Give two folders of masks, or two COCO JSON files.")
    check_output(cfg)
    document = Document("Scores")
    results = (_boxes if truth.suffix.lower() == ".json" else _masks)(predictions, truth, cfg, document)
    document.summary = f"{predictions} against {truth}: {len(results['image_id'])} images."
    finish_run(RunFolder(claim_output(cfg)), scalars(results, "test"), document)
