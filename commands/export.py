"""Export weights as ONNX."""

import torch

from faintsight.commands.wiring.config import required
from faintsight.commands.wiring.dispatch import Config
from faintsight.commands.wiring.folders import check_output, claim_output, shown
from faintsight.commands.wiring.networks import trained_predictor
from faintsight.core.errors import UserError, log
from faintsight.models.exported import export


def run(cfg: Config) -> None:
    if required(cfg, "checkpoint", "RUN").suffix.lower() == ".onnx":
        raise UserError(f"{cfg['checkpoint']} is exported already. Give a run folder as checkpoint=.")
    check_output(cfg)
    predictor = trained_predictor(cfg | {"inference": cfg["inference"] | {"bf16": False}}, torch.device("cpu"))
    if not getattr(predictor.network, "exportable", True):
        raise UserError(f"model={predictor.card.network} has no ONNX form. Predict with its run folder instead.")
    path = claim_output(cfg) / "model.onnx"
    export(predictor, path)
    log.info("Wrote %s", shown(path))
