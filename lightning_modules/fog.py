"""Training the detector for fog: the discriminator's step, then the encoders' step."""

from dataclasses import dataclass
from typing import Any, Self, cast

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from faintsight.core.batches import BoxTargets, FogBatch
from faintsight.core.settings import Settings
from faintsight.lightning_modules.optimisers import OptimSettings, StepSettings
from faintsight.lightning_modules.training import Training
from faintsight.metrics.detection import DetectionMetrics
from faintsight.models.fog import transfer
from faintsight.models.fog.detector import Detector
from faintsight.models.fog.encoder import Encoder
from faintsight.models.fog.network import DetectionNetwork, FogDetector


class FogLoss(Settings):
    guidance: bool
    texture: bool
    lambda1: NonNegativeFloat
    lambda2: NonNegativeFloat
    # With a value, texture's gradient at the stride-8 map has lambda2 times this share of the norm of the rest.
    texture_share: PositiveFloat | None = None
    high_weight: NonNegativeFloat = 1.0  # of E_h's own detection loss; 0 is Eq. 18 to the letter
    discriminator_lr: PositiveFloat = 2e-4


@dataclass
class Teachers:
    """E_c and E_h. A detector learns beside E; a bare encoder is frozen.

    Guidance without E_c is Algorithm 1: E guides itself by the clear view, and D judges that view.
    """

    clear: FogDetector | Encoder | None = None
    high: FogDetector | Encoder | None = None
    algorithm1: bool = False


class FogTraining(Training):
    def __init__(
        self,
        detector: Detector,
        teachers: Teachers,
        loss: FogLoss,
        foggy_labels: bool,
        optim: OptimSettings,
        steps: StepSettings,
    ) -> None:
        super().__init__(detector, DetectionMetrics(len(detector.card.classes)), optim, steps)
        self.loss, self.foggy_labels, self.algorithm1 = loss, foggy_labels, teachers.algorithm1
        self.clear_teacher, self.high_teacher = teachers.clear, teachers.high
        for frozen in self.frozen_teachers():
            frozen.requires_grad_(False).eval()
        self.discriminator = None
        if loss.texture:
            self.discriminator = transfer.Discriminator(cast(FogDetector, detector.network).encoder.channels[0])
        self.to(memory_format=torch.channels_last)

    def frozen_teachers(self) -> list[Encoder]:
        return [teacher for teacher in (self.clear_teacher, self.high_teacher) if isinstance(teacher, Encoder)]

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for frozen in self.frozen_teachers():
            frozen.eval()
        return self

    def learners(self) -> list[nn.Module]:
        teachers = (self.clear_teacher, self.high_teacher)
        return [self.predictor, *(teacher for teacher in teachers if isinstance(teacher, FogDetector))]

    def configure_optimizers(self) -> Any:
        optimisers = super().configure_optimizers()
        if self.discriminator is not None:
            optimisers.append(
                torch.optim.Adam(self.discriminator.parameters(), self.loss.discriminator_lr, (0.5, 0.999))
            )
        return optimisers

    def losses(self, batch: FogBatch) -> tuple[Tensor, dict[str, Tensor]]:
        student = cast(DetectionNetwork, self.predictor.network)
        labelled = batch.foggy if self.foggy_labels else batch.clear
        assert labelled is not None
        terms, labelled_maps = student.learn(labelled.float(), batch.targets)
        total = torch.stack(list(terms.values())).sum()

        foggy_maps = labelled_maps
        if not self.foggy_labels and (self.loss.guidance or (self.loss.texture and not self.algorithm1)):
            foggy_maps = cast(FogDetector, student).encoder(batch.foggy.float())
        if self.loss.guidance:
            guide = labelled_maps
            if self.clear_teacher is not None:
                total, guide = self._teach(self.clear_teacher, "clear", batch.clear, batch.targets, 1.0, total, terms)
            terms["guidance"] = transfer.guidance(foggy_maps, guide)
            total = total + self.loss.lambda1 * terms["guidance"]
        if self.high_teacher is not None:
            targets = batch.targets
            if isinstance(self.high_teacher, FogDetector):  # A frozen one reads no labels.
                targets = transfer.targets_in_windows(targets, batch.windows, *batch.foggy.shape[-2:])
            total, high = self._teach(
                self.high_teacher, "high", batch.high, targets, self.loss.high_weight, total, terms
            )
            judged = labelled_maps if self.algorithm1 else foggy_maps
            total = total + self._texture_game(judged[0], high[0].detach(), batch.windows, terms)
        return total, terms

    def _teach(
        self,
        teacher: FogDetector | Encoder,
        name: str,
        view: Tensor | None,
        targets: BoxTargets,
        weight: float,
        total: Tensor,
        terms: dict[str, Tensor],
    ) -> tuple[Tensor, list[Tensor]]:
        """The total with this teacher's own detection loss, if it learns, and the teacher's maps."""
        assert view is not None
        if isinstance(teacher, Encoder):
            return total, teacher(view.float())
        own, maps = teacher.learn(view.float(), targets)
        terms.update({f"{name}_{term}": value for term, value in own.items()})
        return total + weight * torch.stack(list(own.values())).sum(), maps

    def _texture_game(
        self, low: Tensor, high: Tensor, windows: list[tuple[int, int]], terms: dict[str, Tensor]
    ) -> Tensor:
        """Give D its step, then return what E adds to its loss against the updated, fixed D."""
        discriminator, share = self.discriminator, self.loss.texture_share
        assert discriminator is not None
        maps = low.float() if share is None else low.detach().float().requires_grad_()
        own, other = transfer.texture_pair(maps, high.float(), windows)
        with torch.autocast(self.device.type, enabled=False):
            loss, accuracy = transfer.discriminator_loss(discriminator(own.detach()), discriminator(other))
            self.accumulate(loss)
            if self.stepping:
                self._step_discriminator(discriminator)
            fixed = {name: parameter.detach() for name, parameter in discriminator.named_parameters()}
            texture = transfer.texture_loss(torch.func.functional_call(discriminator, fixed, (own,)))
            terms.update(discriminator=loss, texture=texture, discriminator_accuracy=accuracy)
            if share is None:
                return self.loss.lambda2 * texture
            transfer.add_as_share(low, torch.autograd.grad(texture, maps)[0], self.loss.lambda2 * share)
            return texture.new_zeros(())

    def _step_discriminator(self, discriminator: nn.Module) -> None:
        """Past Lightning's wrapper, which would count this step and change the fp16 scale in mid-update."""
        optimiser = self.trainer.optimizers[1]
        scaler = self.trainer.scaler or torch.GradScaler(enabled=False)
        self.schedule(optimiser, self.loss.discriminator_lr)
        scaler.unscale_(optimiser)
        self.clip(list(discriminator.parameters()))
        scaler.step(optimiser)
        optimiser.zero_grad()
