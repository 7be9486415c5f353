"""Train a network, score it once on the test split, and write the report."""

from pathlib import Path

from faintsight.commands.wiring.dispatch import Config
from faintsight.commands.wiring.folders import METRICS_FILE, check_output, shown
from faintsight.commands.wiring.stored import CONFIG_FILE, repeated, resumed
from faintsight.core.errors import log


def run(cfg: Config) -> None:
    if cfg["sweep_folder"] and Path(cfg["output"], CONFIG_FILE).exists():
        cfg = cfg | {
            "resume": cfg["output"],
            "given": [key for key in cfg["given"] if key.startswith(("wandb.", "sweep_")) or key == "model"],
        }
    if cfg["resume"]:
        cfg = resumed(cfg)
        if Path(cfg["resume"], METRICS_FILE).exists():
            log.info(
                "%s is finished already. To train it further, use checkpoint= in place of resume=.",
                shown(Path(cfg["resume"])),
            )
            return
    elif cfg["repeat"]:
        cfg = repeated(cfg)
    elif cfg["checkpoint"]:
        from faintsight.commands.wiring.networks import with_checkpoints_network

        cfg = with_checkpoints_network(cfg)
    if not cfg["resume"]:
        check_output(cfg)

    from faintsight.commands.wiring.ranks import on_every_rank

    on_every_rank(_train, cfg)


def _train(cfg: Config) -> None:
    from faintsight.commands.tasks import task_for
    from faintsight.commands.test import test_and_illustrate
    from faintsight.commands.wiring.fitting import fit
    from faintsight.commands.wiring.ranks import is_first
    from faintsight.commands.wiring.scoring import publish
    from faintsight.models.weights import WEIGHTS_FILE
    from faintsight.reporting.document import Document
    from faintsight.reporting.plots import training_curves

    task = task_for(cfg)
    data = task.data()
    data.read()
    counts = ", ".join(f"{len(samples)} {split}" for split, samples in data.splits.items())
    log.info("Images in %s: %s.", shown(data.settings.root), counts)
    with fit(task, data) as fitted:
        setup = " ".join(f"{key}={cfg[key]}" for key in ("recipe", "ablation", "seed"))
        document = Document(cfg["experiment"], f"{setup}. {fitted.updates} updates, last weights. Images: {counts}.")
        scores = fitted.scores | test_and_illustrate(task, fitted.predictor, data, document, fitted.folder)
        if is_first():
            document.pictures[:0] = training_curves(fitted.history.rows)
            fitted.tracker.conclude(scores, fitted.updates, document, fitted.folder / WEIGHTS_FILE)
            fitted.tracker.finish(failed=False)
            publish(fitted.folder, scores, document)
            if offline := fitted.tracker.offline_folder:
                log.info("To upload it to W&B: wandb sync %s", shown(offline))
