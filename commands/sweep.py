"""A multirun: one folder per job, named by its config, so that running it again only does what is left."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from hydra.core.utils import JobStatus
from hydra.types import HydraContext, TaskFunction
from omegaconf import DictConfig

from faintsight.commands.wiring.arguments import quoted
from faintsight.commands.wiring.config import identity, job_config
from faintsight.commands.wiring.dispatch import Config
from faintsight.commands.wiring.folders import METRICS_FILE, claim_output, new_folder, refuse_inside_inputs, shown
from faintsight.core.errors import UserError, log
from faintsight.core.files import write_text

MARKER = "sweep.txt"


def _sweep_folder(configs: Sequence[Config], arguments: Sequence[str]) -> Path:
    for cfg in configs:
        refuse_inside_inputs(cfg)
    first = configs[0]
    if any(cfg["output"] != first["output"] or cfg["resume"] for cfg in configs):
        raise UserError(
            "A sweep has one output= and takes no resume=. To go on with one, run it again with its output=."
        )
    if first["output"] and Path(first["output"], MARKER).exists():
        return Path(first["output"])
    folder = claim_output(first) if first["output"] else new_folder(f"{first['experiment']}-sweep")
    write_text(folder / MARKER, " ".join(arguments) + "\n")
    return folder


def _job_folder(sweep: Path, cfg: Config, varied: Sequence[str]) -> Path:
    name = identity(cfg)
    words = "_".join(
        re.sub(r"[^A-Za-z0-9.]+", "-", f"{key.rpartition('.')[2]}-{value[-24:]}").strip("-")
        for key, _, value in (o.partition("=") for o in varied)
    )
    return next(sweep.glob(f"*-{name}"), sweep / f"{words[:80] or 'job'}-{name}")


def _launch(launcher: Any, jobs: list[list[str]], folder: Path) -> list[bool | None]:
    """Whether each job went well; None where only its folder can tell."""
    if type(launcher).__module__.startswith("hydra_plugins.hydra_submitit_launcher"):
        import submitit

        try:
            return [result.status == JobStatus.COMPLETED for result in launcher.launch(jobs, 0)]
        except submitit.core.utils.UncompletedJobError:  # It gives up waiting at the first job that was killed.
            for submitted in folder.glob(".submitit/*/*_submitted.pkl"):
                submitit.SlurmJob(submitted.parent, submitted.parent.name).wait()
            return [None] * len(jobs)
    return [result.status == JobStatus.COMPLETED for result in launcher.launch(jobs, 0)]


def run_sweep(context: HydraContext, task_function: TaskFunction, config: DictConfig, arguments: list[str]) -> None:
    parsed = OverridesParser.create(config_loader=context.config_loader).parse_overrides(arguments)
    jobs = BasicSweeper.split_arguments(parsed, None)[0]
    configs = [job_config(context.config_loader, config, overrides) for overrides in jobs]
    folder = _sweep_folder(configs, arguments)
    common = set.intersection(*map(set, jobs))

    by_folder = {}
    for overrides, cfg in zip(jobs, configs, strict=True):
        varied = [override for override in overrides if override not in common]
        by_folder[_job_folder(folder, cfg, varied)] = (overrides, " ".join(varied or overrides))
    left = {job: value for job, value in by_folder.items() if not (job / METRICS_FILE).exists()}
    log.info(
        "%d jobs in %s, of which %d are finished already.", len(by_folder), shown(folder), len(by_folder) - len(left)
    )

    config.hydra.sweep.dir = str(folder).replace("${", r"\${")
    launcher = Plugins.instance().instantiate_launcher(
        hydra_context=context, task_function=task_function, config=config
    )
    added = [
        f"sweep_folder={quoted(folder)}",
        *([] if configs[0]["wandb"]["group"] else [f"wandb.group={quoted(folder.name)}"]),
    ]
    launched = [[*overrides, *added, f"output={quoted(job)}"] for job, (overrides, _) in left.items()]
    again = f"To go on, run the same command with output={shown(folder)}"
    try:
        outcomes = _launch(launcher, launched, folder) if left else []
    except KeyboardInterrupt:
        log.info("%s", again)
        raise
    failed = [
        name
        for (job, (_, name)), well in zip(left.items(), outcomes, strict=True)
        if not (well or (job / METRICS_FILE).exists())
    ]

    if configs[0]["command"] in ("train", "test") and len(failed) < len(by_folder):
        from faintsight.commands.report import find_runs, write_report

        write_report(find_runs(folder), folder, folder / "report")
        if any(folder.glob("*/wandb/offline-run-*")):
            log.info("To upload it to W&B: wandb sync %s/*/wandb/offline-run-*", shown(folder))
    if failed:
        raise UserError(
            "\n".join([f"{len(failed)} of {len(by_folder)} jobs failed:", *(f"- {name}" for name in failed), again])
        )
