"""Set an infrared model's threshold from frames without targets, for a wanted number of false targets a frame."""

from itertools import chain
from pathlib import Path

from pydantic import NonNegativeFloat

from faintsight.commands.config.schema import WeightsConfig
from faintsight.commands.networks import trained_predictor
from faintsight.core.addresses import is_live
from faintsight.core.errors import UserError, log
from faintsight.core.run_folder import RunFolder
from faintsight.core.terminal import shell_path
from faintsight.datamodules.sources import describe_passed_over, find_sources
from faintsight.models import SHIPPED
from faintsight.models.infrared.calibration import quiet_threshold
from faintsight.models.infrared.segmenter import Segmenter
from faintsight.models.weights import read_weights, save_weights


class Config(WeightsConfig):
    checkpoint: Path = SHIPPED
    source: str
    false_per_frame: NonNegativeFloat


def run(cfg: Config) -> None:
    if is_live(cfg.source):
        raise UserError("command=calibrate reads no camera or stream. Record the scene, and give the file as source=.")
    cfg.check_output()
    (sources, others), state = find_sources(Path(cfg.source)), read_weights(cfg.checkpoint)[1]
    for line in describe_passed_over(others):
        log.warning("%s", line)
    predictor = trained_predictor(cfg, cfg.trainer.device)
    if not isinstance(predictor, Segmenter):
        raise UserError(f"{cfg.checkpoint} is a detector. Only an infrared model's threshold is calibrated.")
    threshold = quiet_threshold(
        predictor, chain.from_iterable(source.pixels() for source in sources), cfg.false_per_frame
    )
    folder = RunFolder(cfg.claim_output())
    # No target of a video may then lie below the threshold, so that the rate holds with earlier frames too.
    settings = {"threshold": threshold, "faint_odds": cfg.inference["faint_odds"] or 1.0}
    save_weights(folder.weights_file, predictor.card.with_inference(settings), state)
    log.info("Use it with: checkpoint=%s", shell_path(folder.path))
