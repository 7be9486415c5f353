"""Fitting one network into a run folder, from its start or from its checkpoint."""

import hashlib
import signal
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
from filelock import FileLock, Timeout
from pytorch_lightning.utilities.exceptions import SIGTERMException

from faintsight.callbacks.checkpoint import RollingCheckpoint
from faintsight.callbacks.ema import EMA
from faintsight.callbacks.history import History
from faintsight.callbacks.progress import RunProgress
from faintsight.callbacks.throughput import Throughput
from faintsight.commands.tasks import task_for
from faintsight.commands.tasks.base import Task
from faintsight.commands.wiring.config import identity
from faintsight.commands.wiring.dispatch import Config
from faintsight.commands.wiring.folders import FACTS_FILE, METRICS_FILE, claim_output, record_setup, shown
from faintsight.commands.wiring.networks import new_predictor
from faintsight.commands.wiring.ranks import is_first, on_first, own_device, rank_count
from faintsight.commands.wiring.scoring import data_facts, refuse_trained_images
from faintsight.commands.wiring.trainer import make_trainer
from faintsight.core.errors import UserError, log
from faintsight.core.files import read_json, write_json, write_text
from faintsight.datamodules.base import SplitData
from faintsight.metrics.per_image import scalars
from faintsight.models.predictor import Predictor
from faintsight.models.weights import CHECKPOINT_FILE, WEIGHTS_FILE, locate, read_checkpoint, save_weights
from faintsight.reporting.comparison import HEADLINES
from faintsight.reporting.tracking import Tracker, WandbSettings


@dataclass
class Fitted:
    folder: Path
    predictor: Predictor[Any]  # ready for inference
    scores: dict[str, float]  # on the validation split
    history: History
    updates: int
    tracker: Tracker


def _lock(folder: Path, held: ExitStack, wait: bool) -> None:
    """Keep other processes out of a folder. The system frees the lock of a process that is killed."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held.enter_context(FileLock(folder / ".lock", timeout=-1 if wait else 0))
    except Timeout as error:
        raise UserError(f"Another process is training in {folder}. Wait for it, or stop it.") from error


def _open_folder(cfg: Config, data: SplitData[Any], held: ExitStack, helper: bool) -> tuple[Path, dict[str, Any]]:
    folder = Path(cfg["output"]) if cfg["resume"] else claim_output(cfg)
    if not helper:
        _lock(folder, held, wait=False)
    for leftover in (*folder.glob(".partial-*"), *folder.glob("*/.partial-*")):
        leftover.unlink()
    facts = data_facts(data)
    if (folder / FACTS_FILE).exists():
        stored: dict[str, Any] = read_json(folder / FACTS_FILE)
        if stored["fingerprints"] != facts["fingerprints"]:
            raise UserError(
                f"The data in {data.settings.root} changed since {folder} was started. Restore it, or start a new run."
            )
        return folder, stored
    record_setup(folder, cfg)
    for split, samples in data.splits.items():
        names = dict.fromkeys(sample.name for sample in samples)
        write_text(folder / "splits" / f"{split}.txt", "".join(f"{name}\n" for name in names))
    facts |= {"id": uuid.uuid4().hex[:12]}
    write_json(folder / FACTS_FILE, facts)
    return folder, facts


def _train_helper(store: Path, parent: SplitData[Any], name: str, cfg: Config) -> Path:
    """A teacher is a run of its own, named by its settings, its data and the weights it starts from."""
    task = task_for(cfg)
    data = parent.restyled(task.data())
    sources = (cfg["checkpoint"], cfg["model"].get("pretrained"))
    starts = [hashlib.sha256(locate(Path(s)).read_bytes()).hexdigest() if isinstance(s, str) else s for s in sources]
    placeless = cfg | {
        "checkpoint": None,
        "data": cfg["data"] | {"root": None},
        "model": cfg["model"] | {"pretrained": None},
    }
    folder = store / f"{name}-{identity(placeless, starts, data_facts(data), rank_count())}"
    with ExitStack() as held:
        on_first(lambda: _lock(folder, held, wait=True))
        if on_first((folder / METRICS_FILE).exists):
            log.info("Using the %s teacher in %s.", name, shown(folder))
            return folder
        log.info("Training the %s teacher in %s.", name, shown(folder))
        task.cfg = cfg | {"output": str(folder), "resume": str(folder)}
        with fit(task, data, helper=True) as fitted:
            on_first(lambda: write_json(folder / METRICS_FILE, fitted.scores))
    return folder


def _callbacks(task: Task, predictor: Predictor[Any], history: History, checkpoint: Path) -> list[pl.Callback]:
    cfg = task.cfg
    callbacks: list[pl.Callback] = [Throughput(cfg["data"]["batch_size"]), RollingCheckpoint(checkpoint)]
    if task.optim.ema:
        callbacks.append(EMA(predictor.network, task.optim.ema))
    if is_first() and cfg["trainer"]["enable_progress_bar"]:
        callbacks.append(RunProgress(history, HEADLINES[cfg["task"]], cfg["recipe"]))
    return callbacks


def _run_trainer(
    trainer: pl.Trainer, module: pl.LightningModule, data: SplitData[Any], checkpoint: Path | None
) -> None:
    try:
        trainer.fit(module, datamodule=data, ckpt_path=checkpoint, weights_only=True)
    except SIGTERMException:  # Lightning would exit with 0, as if the run were done.
        raise SystemExit(128 + signal.SIGTERM) from None


@contextmanager
def fit(task: Task, data: SplitData[Any], helper: bool = False) -> Iterator[Fitted]:
    """Train, save the weights and validate them. The folder stays locked, and W&B open, within the block."""
    cfg, started = task.cfg, time.monotonic()
    checkpoint = Path(cfg["resume"], CHECKPOINT_FILE) if cfg["resume"] else None
    resuming = on_first(lambda: checkpoint is not None and checkpoint.exists())

    # Whatever a setting can make fail comes before the folder is made.
    wandb = WandbSettings.parse(cfg["wandb"], "wandb")
    trainer_for = partial(make_trainer, cfg, len(data.splits["train"]), bool(data.splits["val"]))
    trainer_for()
    described = {
        "inference": task.inference(),
        "classes": data.classes,
        "class_ids": data.class_ids,
        "trained_on": data.digests("train"),
    }
    predictor = new_predictor(cfg, described, initialise=not resuming)
    refuse_trained_images(predictor.card, data, cfg)

    with ExitStack() as held:
        folder, facts = on_first(lambda: _open_folder(cfg, data, held, helper))
        checkpoint = folder / CHECKPOINT_FILE
        store = Path(cfg.get("teacher", {}).get("store") or Path(cfg["sweep_folder"] or folder, "teachers"))
        learns = any(True for _ in predictor.parameters())
        module = task.training(predictor, data, partial(_train_helper, store, data)) if learns else None
        history = History(
            folder / "history.csv" if is_first() else None,
            read_checkpoint(checkpoint)["global_step"] if resuming else 0,
        )
        tracker = Tracker(wandb, folder)
        tracker.working &= is_first()
        held.push(lambda kind, *_: tracker.finish(failed=kind is not None))
        tracker.start(facts["id"], cfg, history.rows)
        history.listeners.append(tracker.log)
        if module is None:
            updates, scores = 0, task.calibrate(predictor.for_inference(own_device(cfg)), data)
        else:
            trainer = trainer_for(folder, callbacks=_callbacks(task, predictor, history, checkpoint), logger=history)
            try:
                _run_trainer(trainer, module, data, checkpoint if resuming else None)
            except (SystemExit, KeyboardInterrupt):
                if not helper:
                    log.info("Stopped. Go on with: resume=%s", shown(folder))
                raise
            updates = trainer.global_step

        facts |= {"updates": updates, "training_seconds": round(time.monotonic() - started, 1)}
        on_first(lambda: save_weights(folder / WEIGHTS_FILE, predictor.card, predictor.network.state_dict()))
        on_first(lambda: write_json(folder / FACTS_FILE, facts))
        if module is not None:
            scores = scalars(task.scorer(predictor.for_inference(own_device(cfg)))(data, "val") or {}, "val")
        history.log_metrics(scores, updates)
        history.save()
        yield Fitted(folder, predictor, scores, history, updates, tracker)
