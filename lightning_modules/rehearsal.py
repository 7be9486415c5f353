"""Trying a user's parts on one small batch, so that a misfit is named before any training."""

import copy
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.utilities.model_helpers import is_overridden
from torch import Tensor

from faintsight.core.errors import UserError
from faintsight.datamodules.base import BaseDataModule
from faintsight.datamodules.sampling import Draw
from faintsight.lightning_modules.base import BaseModule
from faintsight.models.infrared.segmenter import logit_maps
from faintsight.models.losses import describe
from faintsight.models.predictor import Predictor

PROBES = 4


def rehearse(module: BaseModule, data: BaseDataModule) -> None:
    """Run the transforms, a copy of the network and the loss. Nothing of the module changes."""
    if not is_overridden("training_step", module, pl.LightningModule):
        raise UserError(f"The method {type(module).__name__} has no training_step. Write one that returns the loss.")
    with torch.random.fork_rng(devices=[]):
        module.optim.build([torch.nn.Parameter(torch.zeros(2, 2)), torch.nn.Parameter(torch.zeros(2))])
        batch = data.training_set(module.views)[[Draw(0, 0, 0), Draw(0, 1, 0)]]
        predictor, loss = copy.deepcopy((module.predictor, module.loss))
        try:
            terms = predictor.loss_terms(batch.images, batch.targets, loss)
        except (TypeError, ValueError, RuntimeError, AttributeError, IndexError) as error:
            parts = f"model={predictor.card.network}" + (
                "" if loss is None else f" with the loss {type(loss).__name__}"
            )
            raise UserError(
                f"{parts} fails on images of shape {tuple(batch.images.shape)}: {type(error).__name__}: {error}\n"
                "A network takes (images), and a loss (outputs, targets); docs/extending.md gives their shapes."
            ) from error
        if not any(term.requires_grad for term in terms.values()):
            raise UserError("No gradient flows from the loss to the network. Compute it from the outputs with torch.")
        (_check_boxes if predictor.card.task == "fog" else _check_logits)(predictor.eval(), batch.images.float())


@torch.no_grad()
def _check_boxes(predictor: Predictor[Any], images: Tensor) -> None:
    outputs, classes = predictor.network(images), len(predictor.card.classes)
    shapes = (
        [tuple(own.shape[2:]) for own in outputs if isinstance(own, Tensor)]
        if isinstance(outputs, tuple | list)
        else []
    )
    if shapes != [(4,), (classes,)]:
        raise UserError(
            f"model={predictor.card.network} returned {describe(outputs)}. "
            f"Return (B, A, 4) boxes and their (B, A, {classes}) scores."
        )


@torch.no_grad()
def _check_logits(predictor: Predictor[Any], frames: Tensor) -> None:
    """With large random weights, logits leave [0, 1] and probabilities cannot."""
    for _ in range(PROBES):
        for parameter in predictor.parameters():
            parameter.normal_(0, 3)
        output = logit_maps(predictor.network, 10 * torch.randn_like(frames))[0]
        if not ((output >= 0) & (output <= 1) | output.isnan()).all():
            return
    if not output.isnan().all():
        raise UserError(
            f"model={predictor.card.network} returns probabilities. Return logits: leave out its last sigmoid."
        )
