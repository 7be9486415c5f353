"""The fog paper's method: a student on foggy images, a clear teacher, a high-resolution teacher and a discriminator."""

from collections.abc import Callable, Mapping
from functools import cached_property, partial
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
from faintsight.models.fog.anchor_free import AnchorFreeHead
from faintsight.models.fog.encoder import STRIDES, Encoder
from faintsight.models.fog.network import FogDetector, Stages
from faintsight.models.fog.paired import PairedTexture, PatchDiscriminator, conditioned
from faintsight.models.fog.transfer import Discriminator
from faintsight.models.losses import named_terms
from faintsight.models.predictor import Predictor
from faintsight.models.weights import load_matching_weights

Pair = Callable[[Tensor], tuple[Tensor, Tensor]]  # from the student's map to the discriminator's two inputs
MODES = ("joint", "frozen", "algorithm1")
AT_STRIDE_8 = -3  # the index of that map among an encoder's
PLAIN: dict[str, Any] = {"fusion": False, "enrichment": False}  # Teachers have one architecture, whatever the ablation.


class TransferSettings(Settings):
    """This method's keys of the config's `loss` section."""

    guidance: bool = True
    texture: bool = True
    lambda1: NonNegativeFloat = 1.0
    lambda2: NonNegativeFloat = 1.4
    # With a value, texture's gradient at the stride-8 map has lambda2 times this share of the norm of the rest.
    texture_share: PositiveFloat | None = 0.01
    paired: NonNegativeFloat = 0.0  # of the distillation between aligned cells; 0 is the paper's game without pairs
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

        paired, strides = texture and self.transfer.paired > 0, self.student.encoder.strides
        if paired and not isinstance(self.student.head, AnchorFreeHead):
            raise UserError("loss.paired needs model.head=anchor_free. Set that, or loss.paired=0.")
        with torch.random.fork_rng(devices=[]):  # The discriminator starts the same with any teachers.
            self.clear_teacher = self._new_teacher(strides) if guidance and teachers != "algorithm1" else None
            self.high_teacher = self._new_teacher(None if paired else STRIDES[:1]) if texture else None
        self.discriminator: nn.Module | None = None
        self.pairing = PairedTexture(self.student.neck.width, strides) if paired else None
        if texture:
            channels = self.student.encoder.channels[AT_STRIDE_8]
            self.discriminator = PatchDiscriminator(self.student.neck.width) if paired else Discriminator(channels)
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

    # Teachers. A frozen one whose head nothing reads is a bare encoder.

    def _new_teacher(self, strides: tuple[int, ...] | None) -> FogDetector | Encoder:
        if self.mode == "frozen" and strides:
            return Encoder(self.student.encoder.name, strides).requires_grad_(False)
        teacher = FogDetector(len(self.predictor.card.classes), **self.predictor.card.arguments | PLAIN)
        load_matching_weights(teacher, self.student.state_dict())  # The same start makes the channels correspond.
        return teacher.requires_grad_(self.mode != "frozen")

    def frozen_teachers(self) -> list[nn.Module]:
        teachers = (self.clear_teacher, self.high_teacher) if self.mode == "frozen" else ()
        return [teacher for teacher in teachers if teacher is not None]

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
        for name, teacher in (("clear", self.clear_teacher), ("high", self.high_teacher)):
            if teacher in self.frozen_teachers():
                prefix = "encoder." if isinstance(teacher, Encoder) else ""
                teacher.load_state_dict({key: weights[name][prefix + key] for key in teacher.state_dict()})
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
            optimisers.append(self.scheduled_adam(self.discriminator, self.transfer.discriminator_lr))
        return optimisers

    def training_step(self, batch: FogBatch, batch_idx: int) -> None:
        weights, algorithm1 = self.transfer, self.mode == "algorithm1"
        labelled = batch.images if self.foggy_labels else batch.clear
        terms, student = self._detection_losses(self.student, labelled, batch.targets)
        total = torch.stack(list(terms.values())).sum()

        foggy_maps, game_reads_fog = student.features, weights.texture and not algorithm1 and self.pairing is None
        if labelled is not batch.foggy and (weights.guidance or game_reads_fog):
            foggy_maps = self.student.encoder(batch.foggy.float())
        if weights.guidance:
            clear = student
            if self.clear_teacher is not None:
                own_loss, clear = self._run_teacher(self.clear_teacher, "clear", batch.clear, batch.targets, terms)
                total = total + own_loss
            terms["guidance"] = transfer.guidance(foggy_maps[AT_STRIDE_8:], clear.features[AT_STRIDE_8:])
            total = total + weights.lambda1 * terms["guidance"]
        if self.high_teacher is not None:
            targets = batch.targets
            if self.mode != "frozen":  # A frozen teacher reads no labels.
                targets = transfer.targets_in_windows(targets, batch.windows, *batch.foggy.shape[-2:])
            own_loss, high = self._run_teacher(self.high_teacher, "high", batch.high, targets, terms)
            total = total + weights.high_weight * own_loss
            if self.pairing is None:
                low = (foggy_maps if game_reads_fog else student.features)[AT_STRIDE_8]
                taught = high.features[AT_STRIDE_8 if high.outputs else 0].detach().float()
                pair = partial(transfer.texture_pair, high=taught, windows=batch.windows)
            else:
                with torch.autocast(self.device.type, enabled=False):
                    paired, low, taught = self.pairing(student, high, batch.windows)
                terms |= paired
                total = total + weights.paired * torch.stack(list(paired.values())).sum()
                pair = partial(conditioned, high=taught)
            total = total + self._texture_game(low, pair, terms, batch_idx)
        self.step_network(self.log_losses(terms, total), batch_idx)

    def _detection_losses(
        self, detector: FogDetector, view: Any, targets: BoxTargets
    ) -> tuple[dict[str, Tensor], Stages]:
        """The loss terms on a (B, 3, H, W) uint8 view, and the maps that led to them."""
        stages = detector.stages(view.float())
        if self.loss is None:
            return detector.head.loss(stages.outputs, targets), stages
        return named_terms(self.loss, detector.head.decode(stages.outputs), targets), stages

    def _run_teacher(
        self, teacher: FogDetector | Encoder, name: str, view: Any, targets: BoxTargets, terms: dict[str, Tensor]
    ) -> tuple[Tensor | float, Stages]:
        """A teacher's own detection loss, which is 0 for a frozen one, and its maps. Adds its terms to `terms`."""
        if self.mode == "frozen":
            return 0.0, Stages(teacher(view.float()), [], []) if isinstance(teacher, Encoder) else teacher.stages(
                view.float()
            )
        assert isinstance(teacher, FogDetector)
        own, stages = self._detection_losses(teacher, view, targets)
        terms.update({f"{name}_{term}": value for term, value in own.items()})
        return torch.stack(list(own.values())).sum(), stages

    def _texture_game(self, low: Tensor, pair: Pair, terms: dict[str, Tensor], batch_idx: int) -> Tensor:
        """Step the discriminator, then give what the student adds to its loss against the updated, fixed one."""
        discriminator, share = self.discriminator, self.transfer.texture_share
        assert discriminator is not None
        maps = low.float() if share is None else low.detach().float().requires_grad_()
        own, other = pair(maps)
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
