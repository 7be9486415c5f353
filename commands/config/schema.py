"""The typed configs that commands share. Sections that a part reads stay dicts, which that part checks."""

from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from faintsight.core.errors import UserError, log
from faintsight.core.nested import Values, flattened, lookup, updated
from faintsight.core.outputs import new_folder, refuse_inside_inputs, refuse_taken
from faintsight.core.settings import Settings, refuse_unknown_keys
from faintsight.reporting.tracking import WandbSettings

if TYPE_CHECKING:
    import torch

# Keys that say what one command works on. Any other command refuses them.
_OPERANDS = {"source": "PATH", "predictions": "PATH", "truth": "PATH", "runs": "DIR", "checkpoint": "RUN"}
_OPERANDS |= {"false_per_frame": "RATE"} | dict.fromkeys(("resume", "repeat", "overlays", "callbacks", "logger"), "")


def _duration(value: Any) -> Any:
    """Lightning's two spellings: DD:HH:MM:SS, and the arguments of timedelta."""
    if isinstance(value, str):
        value = dict(zip(("days", "hours", "minutes", "seconds"), map(float, value.split(":")), strict=True))
    return timedelta(**value) if isinstance(value, dict) else value


Length = Annotated[PositiveInt | None, BeforeValidator(lambda value: None if value == -1 else value)]


class TrainerConfig(Settings):
    """The arguments of Lightning's Trainer that we read too. It checks the others itself."""

    model_config = ConfigDict(extra="allow")

    max_steps: Length
    max_epochs: Length
    max_time: Annotated[timedelta | None, BeforeValidator(_duration)]
    accelerator: Literal["auto", "cpu", "gpu", "cuda", "mps"]
    devices: PositiveInt | Literal["auto", -1] | Annotated[list[NonNegativeInt], Field(min_length=1)]
    num_nodes: PositiveInt
    strategy: Annotated[str, Field(pattern="^(auto$|ddp)")]  # Several devices always use DDP.
    precision: Literal["auto", 32, "32", "32-true", "bf16", "bf16-mixed", 16, "16", "16-mixed"]
    accumulate_grad_batches: PositiveInt
    sync_batchnorm: bool
    deterministic: bool | Literal["warn"]
    enable_progress_bar: bool
    log_every_n_steps: PositiveInt
    check_val_every_n_epoch: PositiveInt | None
    limit_train_batches: PositiveInt | PositiveFloat | None
    limit_val_batches: NonNegativeInt | NonNegativeFloat | None
    limit_test_batches: NonNegativeInt | NonNegativeFloat | None

    @property
    def device_indices(self) -> list[int]:
        from faintsight.core.devices import device_indices

        return device_indices(self.accelerator, self.devices)

    @property
    def device(self) -> torch.device:
        """This rank's."""
        from faintsight.core.devices import local_rank, pick_device

        return pick_device(self.accelerator, self.device_indices[local_rank()])


class CommandConfig(Settings):
    """What every command has. A command's own subclass adds the keys that it reads."""

    command: str
    experiment: str
    task: Literal["infrared", "fog"]
    output: Path | None = None
    sweep_folder: Path | None = None
    given: list[str]  # the keys and groups on the command line
    written: list[str] = []  # those in the user's YAML files
    data: Values

    @classmethod
    def from_values(cls, values: Values) -> Self:
        """Take this command's keys out of the whole config, and refuse those of the user's that nothing reads."""
        command = f"command={values['command']}"
        refuse_unknown_keys(values, [*RunConfig.model_fields, *_OPERANDS, "format_version"], "")
        unread = [key for key in values["given"] if key.partition(".")[0] not in cls.model_fields]
        for key in (key for key in unread if key.partition(".")[0] in _OPERANDS and lookup(values, key) is not None):
            raise UserError(f"{command} does not read {key}. Leave it out, or choose a command= that does; see --help.")
        if dotted := [key for key in unread if "." in key]:  # They describe the experiment, which any command takes.
            log.warning("%s does not read %s.", command, ", ".join(dotted))
        own = {key: value for key, value in values.items() if key in cls.model_fields and value is not None}
        for key in (key for key, field in cls.model_fields.items() if field.is_required() and key not in own):
            raise UserError(f"{command} needs {key}={_OPERANDS.get(key, 'VALUE')}.")
        typed = {"trainer": TrainerConfig, "wandb": WandbSettings}
        return cls.parse(own | {key: kind.parse(own[key], key) for key, kind in typed.items() if key in own}, "")  # type: ignore[attr-defined]

    def chose(self, key: str) -> bool:
        """Whether the user set this key or group, on the command line or in YAML."""
        return key in self.given or key in self.written

    def check_output(self) -> None:
        """Refuse a bad `output` before any work is done."""
        refuse_inside_inputs(dict(self))
        if self.output:
            refuse_taken(self.output)

    def claim_output(self) -> Path:
        self.check_output()
        if not self.output:
            return new_folder(self.experiment if self.command == "train" else self.command)
        self.output.mkdir(parents=True, exist_ok=True)
        return self.output


class WeightsConfig(CommandConfig):
    """Of the commands that open weights."""

    checkpoint: Path | None = None
    model: Values
    inference: Values
    trainer: TrainerConfig


class RunConfig(WeightsConfig):
    """Of a training or a test: all that a run folder's config.yaml holds."""

    seed: Annotated[int, Field(ge=0, lt=1 << 32)]
    recipe: str
    ablation: str
    resume: Path | None = None
    repeat: Path | None = None
    allow_trained_images: bool
    objective: Annotated[str, Field(pattern="^val/")]  # Nothing is chosen on the test split.
    compile: Literal[False, "default", "reduce-overhead", "max-autotune"] | None = None
    method: Values
    loss: Values = {}
    optim: Values
    augment: Values
    teachers: str | None = None
    teacher: Values = {}
    callbacks: Values = {}
    logger: Values = {}
    wandb: WandbSettings

    def has_built_in(self, *sections: str) -> bool:
        """Whether these sections name no class from outside Faintsight."""
        named = flattened({section: getattr(self, section) for section in sections})
        return all(
            str(path).startswith("faintsight.") for key, path in named.items() if key.endswith((".target", "._target_"))
        )

    def values(self) -> Values:
        """As plain data, without the time limit, which holds for one command only."""
        return updated(self.model_dump(mode="json"), {"trainer.max_time": None})
