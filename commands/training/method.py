"""The LightningModule that a config describes, with its loss and optimiser."""

import inspect
from functools import partial
from typing import Any

from torch.optim import Optimizer

from faintsight.commands.config.schema import RunConfig
from faintsight.commands.parts import arguments_of, make_part, part_class
from faintsight.core.errors import UserError
from faintsight.core.nested import Values, updated
from faintsight.core.settings import check_arguments
from faintsight.datamodules.base import BaseDataModule
from faintsight.lightning_modules.adversarial import AdversarialModule, StepSettings
from faintsight.lightning_modules.base import BaseModule
from faintsight.lightning_modules.optim import OptimSettings
from faintsight.models.predictor import Predictor


def _optim(section: Values) -> OptimSettings:
    """With a `_target_`, the keys that are not the schedule's go to that class."""
    if "_target_" not in section:
        return OptimSettings.parse(section, "optim")
    settings, rest = OptimSettings.take(section, "optim")
    kind, arguments = part_class(rest, "optim", Optimizer), arguments_of(rest)
    taken = list(inspect.signature(kind).parameters)
    arguments |= {"momentum": settings.momentum} if "momentum" in taken else {}
    check_arguments(kind, [taken[0], "lr", *arguments], "optim")
    return settings.model_copy(update={"name": partial(kind, **arguments)})


def make_module(cfg: RunConfig, predictor: Predictor[Any], data: BaseDataModule) -> BaseModule:
    kind = part_class(cfg.method, "method", BaseModule)
    found = {"data.already_foggy": True} if getattr(data.main.settings, "already_foggy", False) else {}
    arguments, loss = kind.config_arguments(updated(cfg.values(), found))
    if issubclass(kind, AdversarialModule):
        arguments["steps"] = {key: value for key, value in cfg.trainer if key in StepSettings.model_fields}
    arguments |= {"predictor": predictor, "optim": _optim(cfg.optim), "loss": make_part(loss, "loss") if loss else None}
    module: BaseModule = make_part(cfg.method, "method", BaseModule, **arguments)
    if bool(data.unlabelled) != module.views.unlabelled:
        raise UserError(
            f"{kind.__name__} reads no unlabelled images. Leave out data.unlabelled, or choose a method= that does."
            if data.unlabelled
            else f"{kind.__name__} learns from unlabelled images too. Give their folder as data.unlabelled=DIR."
        )
    return module
