"""Running jobs in fresh processes, as many at a time as there are free devices."""

import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from faintsight.core.errors import log
from faintsight.core.host import CORES, usable_cores
from faintsight.core.terminal import end_with_parent, shell_path

MAX_CPU_JOBS = 4
LOG_LINES = 4
AWAITED = "FAINTSIGHT_AWAITED"  # the environment variable with the file in which a job names a lock that it needs
POSTPONED = os.EX_TEMPFAIL  # such a job's exit code
POLL_SECONDS = 0.5
# Imported once for all jobs. None of them starts CUDA, so each job can still be given its own GPUs.
PRELOADED = ["torch", "torchvision", "timm", "pytorch_lightning", "wandb", "matplotlib.figure"]


def _job(execute: Callable[[Any], Any], cfg: dict[str, Any], environment: dict[str, str], log_file: Path) -> None:
    import torch

    os.setsid()  # Ctrl-C then reaches the launcher alone, which finds the job's processes still in one tree.
    end_with_parent()
    os.environ.clear()
    os.environ.update(environment)
    # torch was imported before this was set. OpenMP also takes a list, or nothing.
    if (threads := environment["OMP_NUM_THREADS"].partition(",")[0].strip()).isdecimal() and int(threads):
        torch.set_num_threads(int(threads))
    with log_file.open("a") as stream:
        for channel in (sys.stdout, sys.stderr):
            os.dup2(stream.fileno(), channel.fileno())
    execute(cfg)


def _is_locked(lock: Path) -> bool:
    from filelock import FileLock, Timeout

    try:
        with FileLock(lock).acquire(timeout=0):
            return False
    except Timeout:
        return True


def give_way_while_locked(lock: Path) -> None:
    """End a sweep's job, so that its devices serve another. It is started again once the lock is free."""
    if (note := os.environ.get(AWAITED)) and lock.exists() and _is_locked(lock):
        Path(note).write_bytes(os.fsencode(lock))
        raise SystemExit(POSTPONED)


def _kill_tree(process: Any) -> None:
    import psutil

    with suppress(psutil.NoSuchProcess):
        tree = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
        for member in tree:
            with suppress(psutil.NoSuchProcess):
                member.kill()
    process.join()


def visible_gpus() -> list[str]:
    import torch

    names = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    count = torch.cuda.device_count()
    return [name.strip() for name in names[:count]] if names[0] else [str(index) for index in range(count)]


class Slots:
    """The free GPUs or, without any, the free places on the CPU."""

    def __init__(self, configs: Sequence[dict[str, Any]], parallel: int | None = None, jobs_per_gpu: int = 1) -> None:
        self.gpus = [] if all(cfg["trainer"]["accelerator"] == "cpu" for cfg in configs) else visible_gpus()
        self.free = Counter(self.gpus * jobs_per_gpu)
        cores = usable_cores()
        fitting = self.free.total() or min(max(cores // max(map(self.devices, configs)), 1), MAX_CPU_JOBS)
        self.parallel = parallel or fitting
        self.threads = max(cores // min(self.parallel, len(configs)), 1)

    def devices(self, cfg: dict[str, Any]) -> int:
        devices = cfg["trainer"]["devices"]
        if isinstance(devices, list):
            return len(devices)
        return devices if isinstance(devices, int) and devices > 0 else len(self.gpus) or 1

    def take(self, cfg: dict[str, Any], running: int) -> list[str] | None:
        """The job's GPUs, or None if it must wait. One that asks for too many gets all, and says so itself."""
        count = min(self.devices(cfg), len(self.gpus))
        taken = [gpu for gpu, places in self.free.most_common(count) if places]
        if running >= self.parallel or len(taken) < count:
            return None
        self.free.subtract(taken)
        return taken

    def environment(self, gpus: list[str]) -> dict[str, str]:
        return {"OMP_NUM_THREADS": str(self.threads), **os.environ} | (
            {"CUDA_VISIBLE_DEVICES": ",".join(gpus), CORES: str(self.threads * len(gpus))} if gpus else {}
        )


def run_jobs(execute: Callable[[Any], Any], configs: Sequence[dict[str, Any]], **places: Any) -> list[int]:
    """Call `execute` on each config, with its output in the sweep's `logs/`, and give the exit codes.

    Args:
        places: the arguments of `Slots`.
    """
    logs = [Path(cfg["sweep_folder"], "logs", f"{Path(cfg['output']).name}.log") for cfg in configs]
    slots, waiting, codes = Slots(configs, **places), list(range(len(configs))), [0] * len(configs)
    running: dict[Any, tuple[int, Any, list[str]]] = {}
    awaited: dict[int, Path] = {}  # the lock that keeps a waiting job from starting
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(PRELOADED)
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        while waiting or running:
            awaited = {job: lock for job, lock in awaited.items() if _is_locked(lock)}
            for job in [job for job in waiting if job not in awaited]:
                if (gpus := slots.take(configs[job], len(running))) is None:
                    break
                waiting.remove(job)
                if gpus and isinstance(configs[job]["trainer"]["devices"], list):
                    configs[job]["trainer"]["devices"] = len(gpus)
                logs[job].parent.mkdir(exist_ok=True)
                logs[job].touch()
                environment = slots.environment(gpus) | {AWAITED: str(logs[job].with_suffix(".awaited"))}
                process = context.Process(target=_job, args=(execute, configs[job], environment, logs[job]))
                process.start()
                running[process.sentinel] = (job, process, gpus)
                log.info("Started job %d of %d. Its log: %s", job + 1, len(configs), shell_path(logs[job]))
            for sentinel in multiprocessing.connection.wait(list(running), POLL_SECONDS if awaited else None):
                job, process, gpus = running.pop(sentinel)
                process.join()
                slots.free.update(gpus)
                codes[job] = process.exitcode
                if process.exitcode == POSTPONED and (note := logs[job].with_suffix(".awaited")).exists():
                    awaited[job], waiting = Path(os.fsdecode(note.read_bytes())), sorted([job, *waiting])
                    note.unlink()
                    log.info("Job %d waits for a teacher that another job trains.", job + 1)
                elif process.exitcode:
                    ending = logs[job].read_text(errors="replace").splitlines()[-LOG_LINES:]
                    log.info("Job %d failed with exit code %d:\n  %s", job + 1, process.exitcode, "\n  ".join(ending))
    finally:
        for _, process, _ in running.values():
            _kill_tree(process)
        signal.signal(signal.SIGTERM, before)
    return codes
