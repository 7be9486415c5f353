"""Which teachers a fog run needs, and where each comes from."""

import copy
import math
from pathlib import Path
from typing import Literal, cast

from pydantic import PositiveFloat

from faintsight.commands.tasks.base import TrainHelper
from faintsight.commands.wiring.dispatch import Config
from faintsight.core.errors import UserError, log, suggest
from faintsight.core.settings import Settings
from faintsight.datamodules.fog.folder import FogSettings
from faintsight.datamodules.fog.views import Wanted
from faintsight.lightning_modules.fog import FogLoss, Teachers
from faintsight.models.fog.detector import Detector
from faintsight.models.fog.encoder import STRIDES, Encoder
from faintsight.models.fog.network import FogDetector
from faintsight.models.weights import load_fitting, read_weights

MODES = ("joint", "frozen", "algorithm1")
# Teachers have one architecture, whatever the ablation.
_PLAIN: Config = {"fusion": False, "enrichment": False}


class TeacherSettings(Settings):
    store: Path | None
    clear_length: PositiveFloat
    high_length: PositiveFloat
    start_student: bool


class TeacherPlan:
    def __init__(self, cfg: Config, data: FogSettings) -> None:
        self.cfg, self.mode = cfg, cfg["teachers"]
        if self.mode not in MODES:
            raise UserError(f"There is no teachers={self.mode}. {suggest(str(self.mode), MODES)}")
        self.settings, self.loss = TeacherSettings.parse(cfg["teacher"], "teacher"), FogLoss.parse(cfg["loss"], "loss")
        self.foggy_labels = data.foggy_labels and self.mode != "algorithm1"
        self.teachable = cfg["model"]["name"] == "three_encoder"
        self.has_clear = not data.already_foggy
        if not self.has_clear and not self.foggy_labels:
            raise UserError(
                "data.already_foggy=true leaves no clear image to learn from. "
                "Use foggy labels, and teachers=frozen or joint."
            )
        guidance = self.loss.guidance and self.teachable and self.has_clear
        self.loss = self.loss.model_copy(update={"guidance": guidance, "texture": self.loss.texture and self.teachable})

    @property
    def wanted(self) -> Wanted:
        # Without foggy labels, E_h learns on clear images too.
        high: Literal["foggy", "clear"] = "foggy" if self.foggy_labels else "clear"
        return Wanted(self.loss.guidance or not self.foggy_labels, high if self.loss.texture else None)

    def teachers(self, student: Detector, train_helper: TrainHelper) -> Teachers:
        if not self.teachable:
            return Teachers()
        if not self.has_clear and self.cfg["loss"]["guidance"]:
            log.warning(
                "The images are already foggy and have no clear twins, so knowledge guidance and its teacher are off."
            )
        network = cast(FogDetector, student.network)
        if self.mode == "frozen":
            return self._frozen(network, train_helper)

        def learner() -> FogDetector:
            teacher = FogDetector(len(student.card.classes), **student.card.arguments | _PLAIN)
            load_fitting(teacher, network.state_dict())  # The same start makes the channels correspond.
            return teacher

        algorithm1 = self.mode == "algorithm1"
        return Teachers(
            learner() if self.loss.guidance and not algorithm1 else None,
            learner() if self.loss.texture else None,
            algorithm1,
        )

    def _frozen(self, student: FogDetector, train_helper: TrainHelper) -> Teachers:
        def encoder(folder: Path, strides: tuple[int, ...]) -> Encoder:
            frozen = Encoder(student.encoder.name, strides)
            load_fitting(
                frozen, {name.removeprefix("encoder."): tensor for name, tensor in read_weights(folder)[1].items()}
            )
            return frozen

        teachers, clear = Teachers(), None
        starts_student = self.settings.start_student and not self.cfg["checkpoint"]
        if self.has_clear and (starts_student or self.loss.guidance):
            cfg = self._baseline(self.settings.clear_length)
            cfg["data"].update(beta=0.0, prior="ground", generate_fog=False)
            clear = train_helper("clear", cfg)
            if starts_student:
                load_fitting(student, read_weights(clear)[1])
            teachers.clear = encoder(clear, STRIDES) if self.loss.guidance else None
        if self.loss.texture:
            cfg = self._baseline(self.settings.high_length)
            cfg["augment"]["size"] *= 2
            cfg["data"].update({} if self.foggy_labels else {"beta": 0.0})
            cfg["trainer"]["limit_val_batches"] = 0
            cfg["checkpoint"] = str(clear) if clear and starts_student else cfg["checkpoint"]
            teachers.high = encoder(train_helper("high", cfg), STRIDES[:1])
        return teachers

    def _baseline(self, length: float) -> Config:
        """The config of a plain detector, without anything that only E depends on."""
        cfg = copy.deepcopy(self.cfg)
        cfg |= {"ablation": "baseline", "teachers": "joint", "inference": {}, "given": [], "resume": None}
        cfg["model"] |= _PLAIN
        cfg["loss"] = {"guidance": False, "texture": False, "lambda1": 0.0, "lambda2": 0.0}
        cfg["teacher"] |= {"clear_length": 1.0, "high_length": 1.0, "start_student": False}
        cfg["data"] |= {"foggy_labels": True, "curve": []}
        cfg["wandb"]["mode"] = "disabled"
        cfg["trainer"]["limit_test_batches"] = 0
        for key in ("max_steps", "max_epochs"):
            if (cfg["trainer"][key] or 0) > 0:
                cfg["trainer"][key] = math.ceil(cfg["trainer"][key] * length)
        return cfg
