"""MDvsFA's method: two generators learn from their loss, and from a discriminator that tells their masks apart."""

from functools import cached_property
from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from faintsight.core.batches import SegBatch
from faintsight.core.errors import UserError
from faintsight.core.settings import Settings
from faintsight.lightning_modules.adversarial import AdversarialModule
from faintsight.models.infrared.rivals.mdvsfa import Discriminator, MDvsFA, source_loss
from faintsight.models.infrared.rivals.pixel_losses import MissesAndFalseAlarms
from faintsight.models.layers import resize_like
from faintsight.models.losses import named_terms
from faintsight.models.predictor import Predictor


class GameSettings(Settings):
    adversarial_weight: NonNegativeFloat
    consistency_weight: NonNegativeFloat
    discriminator_lr: PositiveFloat


class MDvsFAModule(AdversarialModule):
    """In each update the discriminator steps first, and then both generators.

    Args:
        adversarial_weight: of the generators' loss for not passing as the true mask.
        consistency_weight: of the distance between their masks, in the discriminator's features.
    """

    def __init__(
        self,
        predictor: Predictor[Any],
        *arguments: Any,
        adversarial_weight: float = 10.0,
        consistency_weight: float = 1.0,
        discriminator_lr: float = 1e-5,
        **keywords: Any,
    ) -> None:
        super().__init__(predictor, *arguments, **keywords)
        if not isinstance(predictor.network, MDvsFA):
            raise UserError(f"model={predictor.card.network} has no two generators. Train it with method=supervised.")
        self.game = GameSettings(
            adversarial_weight=adversarial_weight,
            consistency_weight=consistency_weight,
            discriminator_lr=discriminator_lr,
        )
        self.loss = self.loss or MissesAndFalseAlarms()
        self.discriminator = Discriminator()

    @cached_property
    def parameter_sets(self) -> list[list[nn.Parameter]]:
        """The generators' gradients differ in size by orders of magnitude, so each is clipped on its own."""
        return [list(own.parameters()) for own in self.predictor.network.get_submodule("generators").children()]

    def configure_optimizers(self) -> Any:
        return [super().configure_optimizers(), self.scheduled_adam(self.discriminator, self.game.discriminator_lr)]

    def training_step(self, batch: SegBatch, batch_idx: int) -> None:
        outputs = self.predictor.network(batch.images)
        assert self.loss is not None
        with torch.autocast(self.device.type, enabled=False):
            wanted = outputs if getattr(self.loss, "takes_side_outputs", False) else outputs[0]
            terms = named_terms(self.loss, wanted, batch.targets)
            masks = [batch.targets, *(resize_like(logits, batch.targets).sigmoid() for logits in outputs[1:])]
            sources = torch.eye(len(masks), device=self.device)

            verdicts, _ = self.discriminator(batch.images, [mask.detach() for mask in masks])
            discriminator_loss = source_loss(verdicts, sources)
            self.step_discriminator(discriminator_loss, batch_idx)
            terms |= self._adversarial_terms(batch.images, masks, sources[:1])
        total = torch.stack(list(terms.values())).sum()
        self.step_network(self.log_losses(terms | {"discriminator": discriminator_loss}, total), batch_idx)

    def _adversarial_terms(self, frames: Tensor, masks: list[Tensor], true_source: Tensor) -> dict[str, Tensor]:
        """What the generators lose against the discriminator, which gets no gradient from it."""
        fixed = {name: parameter.detach() for name, parameter in self.discriminator.named_parameters()}
        verdicts, features = torch.func.functional_call(self.discriminator, fixed, (frames, masks))
        return {
            "adversarial": self.game.adversarial_weight * source_loss(verdicts[1:], true_source),
            "consistency": self.game.consistency_weight * (features[1] - features[2]).square().mean(),
        }
