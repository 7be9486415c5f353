"""Score weights on the test split of their own dataset, or of another."""

from pathlib import Path
from typing import Any

from faintsight.commands.tasks import task_for
from faintsight.commands.tasks.base import Task
from faintsight.commands.wiring.config import required, within
from faintsight.commands.wiring.dispatch import Config
from faintsight.commands.wiring.folders import FACTS_FILE, check_output, claim_output, record_setup, shown
from faintsight.commands.wiring.networks import trained_predictor
from faintsight.commands.wiring.ranks import is_first, on_every_rank, on_first, own_device
from faintsight.commands.wiring.scoring import data_facts, publish, refuse_trained_images
from faintsight.commands.wiring.stored import stored_config, with_keys
from faintsight.core.errors import UserError, log
from faintsight.core.files import write_json
from faintsight.datamodules.base import SplitData
from faintsight.metrics.per_image import scalars
from faintsight.models.predictor import Predictor
from faintsight.reporting.document import Document


def run(cfg: Config) -> None:
    stored = stored_config(required(cfg, "checkpoint", "RUN"))
    if stored and stored["task"] == cfg["task"]:
        other_data = "data" in cfg["given"] or (
            cfg["experiment"] != stored["experiment"] and "experiment" in cfg["given"]
        )
        own = [
            "given",
            "command",
            "checkpoint",
            "output",
            "sweep_folder",
            "resume",
            "inference",
            "allow_trained_images",
            "trainer",
        ]
        own += ["data", "experiment"] if other_data else []
        limit = (
            {}
            if "trainer.limit_test_batches" in cfg["given"]
            else {"limit_test_batches": stored["trainer"]["limit_test_batches"] or None}
        )
        cfg = with_keys(
            stored, cfg, own + [key for key in cfg["given"] if within(key, ["data", "model"]) and key != "data"]
        )
        cfg["trainer"] |= limit
    elif not cfg["data"]["root"]:
        raise UserError(f"{cfg['checkpoint']} lies in no run folder, so say what to score: data=NAME or data.root=DIR.")
    check_output(cfg)
    on_every_rank(_test, cfg)


def test_and_illustrate(
    task: Task, predictor: Predictor[Any], data: SplitData[Any], document: Document, folder: Path
) -> dict[str, float]:
    scorer = task.scorer(predictor)
    if not (results := scorer(data, "test")):
        return {}
    scores = scalars(results, "test") | task.further_scores(scorer, data, results)
    if is_first():
        task.illustrate(document, folder, predictor, data, results, scores)
    return scores


def _test(cfg: Config) -> None:
    task, predictor = task_for(cfg), trained_predictor(cfg, own_device(cfg), bf16=False)
    if predictor.card.task != cfg["task"]:
        raise UserError(
            f"{cfg['checkpoint']} is a model of the {predictor.card.task} task. Choose a dataset of that task."
        )
    data = task.data(predictor.card)
    data.read(["test"])
    if "test" in data.drawn and data.settings.test_fraction is None and "data.root" in cfg["given"]:
        # A folder without splits is scored whole, unless it is the one that these weights came from.
        whole = task_for(cfg | {"data": cfg["data"] | {"test_fraction": 1}}).data(predictor.card)
        whole.read(["test"])
        data = whole if whole.digests("test").isdisjoint(predictor.card.trained_on) else data
    log.info("Scoring %d images from %s.", len(data.splits["test"]), shown(data.settings.root))
    refuse_trained_images(predictor.card, data, cfg)
    folder = on_first(lambda: claim_output(cfg))
    document = Document(
        f"Test on {data.settings.root.name}", f"{cfg['checkpoint']} on {len(data.splits['test'])} images."
    )
    scores = test_and_illustrate(task, predictor, data, document, folder)
    if is_first():
        record_setup(folder, cfg)
        write_json(folder / FACTS_FILE, data_facts(data))
        publish(folder, scores, document)
