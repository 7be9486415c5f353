"""Training the teachers that a method asks for, or finding them trained. Each is a supervised run of its own."""

import hashlib
import math
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from faintsight.commands.config.compose import CONF, identity
from faintsight.commands.config.schema import RunConfig
from faintsight.commands.training.fitting import Fit
from faintsight.core.distributed import is_rank_zero, on_rank_zero, world_size
from faintsight.core.errors import log
from faintsight.core.files import read_yaml
from faintsight.core.nested import updated
from faintsight.core.run_folder import RunFolder
from faintsight.core.slots import give_way_while_locked
from faintsight.core.terminal import shell_path
from faintsight.lightning_modules.base import BaseModule, Teacher
from faintsight.models.weights import locate, read_weights

# What a teacher's weights depend on, besides its data and the weights that it starts from.
_LEARNING = ("seed", "model", "loss", "optim", "augment", "trainer")


def provide_teachers(student: Fit) -> None:
    """A student that has a checkpoint needs none: that holds its teachers too."""
    if student.resuming or not isinstance(student.module, BaseModule):
        return
    cfg, trained = student.cfg, dict[str, Path]()
    store = Path(cfg.teacher.get("store") or RunFolder(cfg.sweep_folder or student.folder.path).teachers)
    for teacher in student.module.required_teachers():
        start = trained[teacher.starts_from] if teacher.starts_from else student.start
        trained[teacher.name] = _trained(teacher, student, start, store)
    student.module.load_teachers({name: read_weights(file)[1] for name, file in trained.items()})

    def record_updates() -> None:
        """Teachers that other runs share count in full for each, so that a table can compare budgets."""
        updates = sum(RunFolder(file.parent).read_facts()["updates"] for file in trained.values())
        student.folder.add_facts({"teacher_updates": updates})

    on_rank_zero(record_updates)


def _trained(teacher: Teacher, student: Fit, start: Path | None, store: Path) -> Path:
    """A teacher's weights file. Its folder is named by its settings, its data and the weights that it starts from."""
    values, lengths = student.cfg.values(), student.cfg.trainer
    data = student.data.for_teacher(teacher.clear, teacher.scale)  # type: ignore[attr-defined]
    changes: dict[str, Any] = {
        "method": read_yaml(CONF / "method/supervised.yaml"),
        "model": values["model"] | dict(teacher.model),
        "loss": type(student.module).config_arguments(values)[1],  # type: ignore[attr-defined]
        "augment.size": data.augment.size,
        "trainer.max_steps": lengths.max_steps and math.ceil(lengths.max_steps * teacher.length),
        "trainer.max_epochs": lengths.max_epochs and math.ceil(lengths.max_epochs * teacher.length),
        "trainer.limit_val_batches": lengths.limit_val_batches if teacher.validated else 0,
        "trainer.limit_test_batches": 0,
        "checkpoint": start and str(start),
        "ablation": "baseline",
        "teachers": None,
        "given": [],
        "written": [],
        **{section: {} for section in ("teacher", "inference", "callbacks", "logger")},
        **({"data.beta": 0.0} if teacher.clear else {}),
    }
    values = updated(values, changes)
    first = start or values["model"].get("pretrained")
    first = hashlib.sha256(locate(Path(first)).read_bytes()).hexdigest() if isinstance(first, str | Path) else first
    learning = updated({key: values[key] for key in _LEARNING}, {"model.pretrained": first})
    name = identity(learning, data.fingerprints(), data.loading.batch_size, world_size())
    folder = RunFolder(store / f"{teacher.name}-{name}")
    if is_rank_zero() and not folder.finished:
        give_way_while_locked(folder.lock_file)
    with ExitStack() as held:
        on_rank_zero(lambda: bool(held.enter_context(folder.locked(wait=True))))
        if on_rank_zero(lambda: folder.finished):
            log.info("Using the %s teacher in %s.", teacher.name, shell_path(folder.path))
            return folder.weights_file
        log.info("Training the %s teacher in %s.", teacher.name, shell_path(folder.path))
        fit = Fit(
            RunConfig.from_values(values | dict.fromkeys(("output", "resume"), folder.path)), data, student.deadline
        )
        with fit.opened(lock=False):
            scores = fit.run([])
            on_rank_zero(lambda: folder.finish(scores))
    return folder.weights_file
