"""Export weights as ONNX."""

from pathlib import Path

import torch

from faintsight.commands.config.schema import WeightsConfig
from faintsight.commands.networks import trained_predictor
from faintsight.core.errors import UserError, log
from faintsight.core.terminal import shell_path
from faintsight.models.exported import export


class Config(WeightsConfig):
    checkpoint: Path


def run(cfg: Config) -> None:
    if cfg.checkpoint.suffix.lower() == ".onnx":
        raise UserError(f"{cfg.checkpoint} is exported already. Give a run folder as checkpoint=.")
    cfg.check_output()
    predictor = trained_predictor(
        cfg.model_copy(update={"inference": cfg.inference | {"bf16": False}}), torch.device("cpu")
    )
    if not getattr(predictor.network, "exportable", True):
        raise UserError(f"model={predictor.card.network} has no ONNX form. Predict with its run folder instead.")
    path = cfg.claim_output() / "model.onnx"
    export(predictor, path)
    log.info("Wrote %s", shell_path(path))
