"""CST-DA: a Faster R-CNN learns boxes on a source domain, then adapts to a target domain without labels."""

from collections.abc import Mapping
from typing import Any

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from faintsight.core.batches import FogBatch, RequiredViews
from faintsight.core.errors import UserError, log
from faintsight.core.settings import ProperFraction, Settings
from faintsight.lightning_modules.base import BaseModule
from faintsight.models.fog.rivals import cst_da
from faintsight.models.fog.rivals.proposals import AnchorOutputs
from faintsight.models.fog.rivals.two_stage import BoxRegressionRCNN
from faintsight.models.predictor import Predictor

JUDGED_MAP = 1  # the encoder's map that the discriminator sees: stride 8


class AdaptationSettings(Settings):
    """The config's `method.adaptation` section. All but the first are the weights of loss terms."""

    source_only: ProperFraction = 0.5  # the first share of the updates, in which nothing is adapted
    domain: NonNegativeFloat = 1.0
    pseudo_label: NonNegativeFloat = 0.1
    entropy: NonNegativeFloat = 0.05
    agreement: NonNegativeFloat = 0.1


class CSTDAModule(BaseModule):
    """Both adversarial games run through reversed gradients, so one backward pass and one optimiser serve all terms.

    Args:
        unlabelled: whether the target domain is `batch.unlabelled`. Otherwise it is the foggy view.
        adaptation: the keys of AdaptationSettings.
    """

    def __init__(
        self,
        predictor: Predictor[Any],
        *arguments: Any,
        unlabelled: bool = False,
        adaptation: Mapping[str, Any] | None = None,
        **keywords: Any,
    ) -> None:
        super().__init__(predictor, *arguments, **keywords)
        if not isinstance(predictor.network, BoxRegressionRCNN):
            raise UserError(f"method=cst_da cannot train model={predictor.card.network}. Use cst_da or libra_rcnn.")
        if self.loss is not None:
            raise UserError("method=cst_da computes its losses itself and takes no other. Leave out loss=.")
        self.adaptation = AdaptationSettings.parse(adaptation or {}, "method.adaptation")
        self.views = RequiredViews(unlabelled=unlabelled)
        self.discriminator = cst_da.DomainDiscriminator(predictor.network.pyramid.encoder.channels[JUDGED_MAP])

    @classmethod
    def config_arguments(cls, config: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        data = config["data"]
        if data["foggy_labels"] and not data["unlabelled"]:
            log.warning("CST-DA's source and target images are the same. Give a target domain as data.unlabelled=DIR.")
        return {"unlabelled": bool(data["unlabelled"])}, super().config_arguments(config)[1]

    def training_step(self, batch: FogBatch, batch_idx: int) -> Tensor:
        network: Any = self.predictor.network
        if self.global_step < int(self.adaptation.source_only * self.total_updates):
            return self.log_losses(self.predictor.loss_terms(batch.images, batch.targets))
        target = batch.foggy if batch.unlabelled is None else batch.unlabelled
        sources, size = len(batch.images), (target.shape[2], target.shape[3])
        # One batch for both domains, so that BatchNorm trains with the statistics that it will predict with.
        features = network.pyramid.encoder(torch.cat([batch.images, target]).float())
        levels = network.levels(features)
        outputs = network.proposer(levels)

        def of_images(images: slice) -> tuple[list[Tensor], AnchorOutputs]:
            return [level[images] for level in levels], outputs.of_images(images)

        terms = network.losses(*of_images(slice(sources)), batch.targets, size)
        adapting = cst_da.target_losses(network, *of_images(slice(sources, None)), size)
        judged = self.discriminator(cst_da.reverse_gradient(features[JUDGED_MAP], cst_da.DOMAIN_GRADIENT))
        adapting["domain"] = cst_da.domain_loss(judged, outputs, sources)
        return self.log_losses(terms | {name: getattr(self.adaptation, name) * term for name, term in adapting.items()})
