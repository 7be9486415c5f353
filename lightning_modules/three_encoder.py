"""The fog paper's method: a student on foggy images, a clear teacher, a high-resolution teacher and a discriminator."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal, Self

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from faintsight.core.batches import BoxTargets, FogBatch, RequiredViews
from faintsight.core.errors import UserError, log, suggest
from faintsight.core.settings import Settings, refuse_unknown_keys
from faintsight.lightning_modules.adversarial import AdversarialModule
from faintsight.lightning_modules.base import Teacher
from faintsight.models.fog import transfer
from faintsight.models.fog.encoder import STRIDES, Encoder
from faintsight.models.fog.network import FogDetector
from faintsight.models.fog.transfer import Discriminator
from faintsight.models.losses import named_terms
from faintsight.models.predictor import Predictor
from faintsight.models.weights import load_matching_weights

MODES = ("joint", "frozen", "algorithm1")
PLAIN: dict[str, Any] = {"fusion": False, "enrichment": False}  # Teachers have one architecture, whatever the ablation.


class TransferSettings(Settings):
    """This method's keys of the config's `loss` section."""

    guidance: bool = True
    texture: bool = True
    lambda1: NonNegativeFloat = 1.0
    lambda2: NonNegativeFloat = 1.4
    # With a value, texture's gradient at the stride-8 map has lambda2 times this share of the norm of the rest.
    texture_share: PositiveFloat | None = 0.01
    high_weight: NonNegativeFloat = 1.0  # of the high-resolution teacher's detection loss; 0 is Eq. 18 to the letter
    discriminator_lr: PositiveFloat = 2e-4


class TeacherSettings(Settings):
    """The config's `teacher` section, for frozen teachers."""

    clear_length: PositiveFloat = 1.0  # of the clear teacher's training, as a share of the student's
    high_length: PositiveFloat = 0.25
    start_student: bool = True  # whether the student and the high-resolution teacher start from the clear one


class ThreeEncoderModule(AdversarialModule):
    """Knowledge guidance from the clear teacher, and a texture game against the high-resolution one.

    Args:
        teachers: `joint` ones learn beside the student. `frozen` ones are given through `load_teachers`.
            `algorithm1` has no clear teacher: the student guides itself by the clear view, and learns boxes on it.
        transfer, teacher: the keys of TransferSettings and TeacherSettings.
        foggy_labels, already_foggy: as the DataModule has them.
    """

    def __init__(
        self,
        predictor: Predictor[Any],
        *arguments: Any,
        teachers: Literal["joint", "frozen", "algorithm1"] = "joint",
        transfer: Mapping[str, Any] | None = None,
        teacher: Mapping[str, Any] | None = None,
        foggy_labels: bool = True,
        already_foggy: bool = False,
        **keywords: Any,
    ) -> None:
        super().__init__(predictor, *arguments, **keywords)
        if not isinstance(predictor.network, FogDetector):
            raise UserError(f"model={predictor.card.network} has no three encoders. Train it with method=supervised.")
        if teachers not in MODES:
            raise UserError(f"There is no teachers={teachers}. {suggest(str(teachers), MODES)}")
        self.mode, self.has_clear, self.foggy_labels = (
            teachers,
            not already_foggy,
            foggy_labels and teachers != "algorithm1",
        )
        self.transfer = TransferSettings.parse(transfer or {}, "loss")
        self.teaching = TeacherSettings.parse(teacher or {}, "teacher")
        if already_foggy and not self.foggy_labels:
            raise UserError(
                "data.already_foggy=true leaves no clear image to learn from. Use teachers=frozen or joint."
            )
        if already_foggy and self.transfer.guidance:
            log.warning(
                "The images are already foggy and have no clear twins, so knowledge guidance and its teacher are off."
            )
            self.transfer = self.transfer.model_copy(update={"guidance": False})
        guidance, texture = self.transfer.guidance, self.transfer.texture
        labelled: Literal["foggy", "clear"] = "foggy" if self.foggy_labels else "clear"
        self.views = RequiredViews(clear=guidance or not self.foggy_labels, high=labelled if texture else None)

        with torch.random.fork_rng(devices=[]):  # The discriminator starts the same with any teachers.
            self.clear_teacher = self._new_teacher(STRIDES) if guidance and teachers != "algorithm1" else None
            self.high_teacher = self._new_teacher(STRIDES[:1]) if texture else None
        self.discriminator = Discriminator(self.student.encoder.channels[0]) if texture else None
        self.teachers_loaded = not self.frozen_teachers()
        self.to(memory_format=torch.channels_last).train()

    @classmethod
    def config_arguments(cls, config: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        weights, rest = TransferSettings.take(config["loss"], "loss")
        if "_target_" not in rest:
            refuse_unknown_keys(rest, TransferSettings.model_fields, "loss")
        teacher = {key: value for key, value in config["teacher"].items() if key != "store"}
        fog = {key: config["data"][key] for key in ("foggy_labels", "already_foggy")}
        return {"teachers": config["teachers"] or "joint", "teacher": teacher, "transfer": dict(weights), **fog}, rest

    @property
    def student(self) -> FogDetector:
        return self.predictor.network  # type: ignore[return-value]

    # Teachers. One that learns is a whole detector; a frozen one is a bare encoder.

    def _new_teacher(self, strides: tuple[int, ...]) -> FogDetector | Encoder:
        if self.mode == "frozen":
            return Encoder(self.student.encoder.name, strides).requires_grad_(False)
        teacher = FogDetector(len(self.predictor.card.classes), **self.predictor.card.arguments | PLAIN)
        load_matching_weights(teacher, self.student.state_dict())  # The same start makes the channels correspond.
        return teacher

    def frozen_teachers(self) -> list[Encoder]:
        return [teacher for teacher in (self.clear_teacher, self.high_teacher) if isinstance(teacher, Encoder)]

    def required_teachers(self) -> list[Teacher]:
        settings, needed = self.teaching, []
        starts = settings.start_student and self.has_clear
        if starts or self.transfer.guidance:
            needed.append(Teacher("clear", settings.clear_length, PLAIN, clear=True))
        if self.transfer.texture:
            high = Teacher("high", settings.high_length, PLAIN, clear=not self.foggy_labels, scale=2, validated=False)
            needed.append(high._replace(starts_from="clear" if starts else None))
        return needed if self.mode == "frozen" else []

    def load_teachers(self, weights: Mapping[str, Mapping[str, Tensor]]) -> None:
        if self.teaching.start_student and "clear" in weights:
            load_matching_weights(self.student, weights["clear"])
        for name, encoder in (("clear", self.clear_teacher), ("high", self.high_teacher)):
            if isinstance(encoder, Encoder):
                encoder.load_state_dict({key: weights[name][f"encoder.{key}"] for key in encoder.state_dict()})
        self.teachers_loaded = True

    def on_fit_start(self) -> None:
        if not self.teachers_loaded and not self.trainer.ckpt_path:
            raise UserError("Frozen teachers have no weights yet. Call load_teachers, or choose teachers='joint'.")

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for frozen in self.frozen_teachers():
            frozen.eval()
        return self

    # Optimisation

    @cached_property
    def parameter_sets(self) -> list[list[nn.Parameter]]:
        """Each network is clipped on its own, or a teacher's gradient would decide how hard the student's is."""
        parts = (part for part in self.children() if part is not self.discriminator)
        return list(filter(None, ([own for own in part.parameters() if own.requires_grad] for part in parts)))

    def configure_optimizers(self) -> Any:
        optimisers = [super().configure_optimizers()]
        if self.discriminator is not None:
            adam = torch.optim.Adam(self.discriminator.parameters(), self.transfer.discriminator_lr, (0.5, 0.999))
            optimisers.append(self.scheduled(adam))
        return optimisers

    def training_step(self, batch: FogBatch, batch_idx: int) -> None:
        weights, algorithm1 = self.transfer, self.mode == "algorithm1"
        labelled = batch.images if self.foggy_labels else batch.clear
        terms, labelled_maps = self._detection_losses(self.student, labelled, batch.targets)
        total = torch.stack(list(terms.values())).sum()

        foggy_maps = labelled_maps
        if labelled is not batch.foggy and (weights.guidance or (weights.texture and not algorithm1)):
            foggy_maps = self.student.encoder(batch.foggy.float())
        if weights.guidance:
            clear_maps = labelled_maps
            if self.clear_teacher is not None:
                own_loss, clear_maps = self._run_teacher(self.clear_teacher, "clear", batch.clear, batch.targets, terms)
                total = total + own_loss
            terms["guidance"] = transfer.guidance(foggy_maps, clear_maps)
            total = total + weights.lambda1 * terms["guidance"]
        if self.high_teacher is not None:
            targets = batch.targets
            if isinstance(self.high_teacher, FogDetector):  # A frozen one reads no labels.
                targets = transfer.targets_in_windows(targets, batch.windows, *batch.foggy.shape[-2:])
            own_loss, high_maps = self._run_teacher(self.high_teacher, "high", batch.high, targets, terms)
            total = total + weights.high_weight * own_loss
            judged = labelled_maps if algorithm1 else foggy_maps
            total = total + self._texture_game(judged[0], high_maps[0].detach(), batch.windows, terms, batch_idx)
        self.step_network(self.log_losses(terms, total), batch_idx)

    def _detection_losses(
        self, detector: FogDetector, view: Any, targets: BoxTargets
    ) -> tuple[dict[str, Tensor], list[Tensor]]:
        """The loss terms on a (B, 3, H, W) uint8 view, and the encoder's maps."""
        if self.loss is None:
            return detector.learn(view.float(), targets)
        maps = detector.encoder(view.float())
        return named_terms(self.loss, detector.detect(maps), targets), maps

    def _run_teacher(
        self, teacher: FogDetector | Encoder, name: str, view: Any, targets: BoxTargets, terms: dict[str, Tensor]
    ) -> tuple[Tensor | float, list[Tensor]]:
        """A teacher's own detection loss, which is 0 for a frozen one, and its maps. Adds its terms to `terms`."""
        if isinstance(teacher, Encoder):
            return 0.0, teacher(view.float())
        own, maps = self._detection_losses(teacher, view, targets)
        terms.update({f"{name}_{term}": value for term, value in own.items()})
        return torch.stack(list(own.values())).sum(), maps

    def _texture_game(
        self, low: Tensor, high: Tensor, windows: list[tuple[int, int]], terms: dict[str, Tensor], batch_idx: int
    ) -> Tensor:
        """Step the discriminator, then give what the student adds to its loss against the updated, fixed one."""
        discriminator, share = self.discriminator, self.transfer.texture_share
        assert discriminator is not None
        maps = low.float() if share is None else low.detach().float().requires_grad_()
        own, other = transfer.texture_pair(maps, high.float(), windows)
        with torch.autocast(self.device.type, enabled=False):
            loss, accuracy = transfer.discriminator_loss(discriminator(own.detach()), discriminator(other))
            self.step_discriminator(loss, batch_idx)
            fixed = {name: parameter.detach() for name, parameter in discriminator.named_parameters()}
            texture = transfer.texture_loss(torch.func.functional_call(discriminator, fixed, (own,)))
            terms.update(discriminator=loss, texture=texture, discriminator_accuracy=accuracy)
            if share is None:
                return self.transfer.lambda2 * texture
            transfer.add_as_share(low, torch.autograd.grad(texture, maps)[0], self.transfer.lambda2 * share)
            return texture.new_zeros(())
