"""Running one job on several devices. Each rank is a process; only the first one writes."""

import multiprocessing.connection
import os
import socket
from collections.abc import Callable
from datetime import timedelta
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from faintsight.commands.wiring.dispatch import Config, end_with_parent, telling_the_user
from faintsight.core.errors import UserError

T = TypeVar("T")


def rank_count() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def is_first() -> bool:
    return not dist.is_initialized() or dist.get_rank() == 0


def on_first(action: Callable[[], T]) -> T:
    """Run an action on the first rank, and give every rank its result or its UserError."""
    if not dist.is_initialized():
        return action()
    shared: list[Any] = [None, None]
    if is_first():
        try:
            shared[0] = action()
        except UserError as error:
            shared[1] = str(error)
    dist.broadcast_object_list(shared, 0, device=torch.device("cpu"))
    if shared[1]:
        raise UserError(shared[1])
    result: T = shared[0]
    return result


def device_type(cfg: Config) -> str:
    wanted = cfg["trainer"]["accelerator"]
    if wanted not in ("auto", "cpu", "gpu", "cuda", "mps"):
        raise UserError(f"trainer.accelerator={wanted} is not valid. Choose from: auto, cpu, gpu, cuda, mps.")
    if wanted in ("auto", "gpu", "cuda") and torch.cuda.is_available():
        return "cuda"
    if wanted in ("auto", "gpu", "mps") and torch.backends.mps.is_available():
        return "mps"
    if wanted not in ("auto", "cpu"):
        raise UserError(
            f"trainer.accelerator={wanted}, but torch sees no such device. Install a build for your GPU, or use cpu."
        )
    return "cpu"


def device_indices(cfg: Config) -> list[int]:
    """The devices of this machine that `trainer.devices` means."""
    devices, cuda = cfg["trainer"]["devices"], device_type(cfg) == "cuda"
    if "LOCAL_WORLD_SIZE" in os.environ and not isinstance(devices, list):
        devices = int(os.environ["LOCAL_WORLD_SIZE"])
    elif devices in ("auto", -1):
        devices = torch.cuda.device_count() if cuda else 1
    indices = list(range(devices)) if isinstance(devices, int) else devices
    if not isinstance(indices, list) or not indices or not all(isinstance(index, int) for index in indices):
        raise UserError(f"trainer.devices={devices} is not valid. Give a count, a list such as [0,2], or auto.")
    if cuda and max(indices) >= torch.cuda.device_count():
        raise UserError(f"trainer.devices={devices}, but {torch.cuda.device_count()} GPUs are visible. Ask for fewer.")
    return indices


def own_device(cfg: Config) -> torch.device:
    kind = device_type(cfg)
    return (
        torch.device(kind, device_indices(cfg)[int(os.environ.get("LOCAL_RANK", "0"))])
        if kind == "cuda"
        else torch.device(kind)
    )


def _environment(rank: int, ranks: int, local_ranks: int, address: str, port: int) -> dict[str, str]:
    """What torchrun would set, so that ranks look the same however they were started."""
    values = {
        "RANK": rank,
        "WORLD_SIZE": ranks,
        "LOCAL_RANK": rank % local_ranks,
        "LOCAL_WORLD_SIZE": local_ranks,
        "GROUP_RANK": rank // local_ranks,
        "MASTER_ADDR": address,
        "MASTER_PORT": port,
    }
    return {name: str(value) for name, value in values.items()}


def _as_rank(work: Callable[[Config], None], cfg: Config) -> None:
    device = own_device(cfg)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    # A rank may wait for as long as another job takes to train a shared teacher.
    dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo", timeout=timedelta(days=7))
    work(cfg)
    dist.barrier()
    dist.destroy_process_group()


def _spawned(work: Callable[[Config], None], cfg: Config, environment: dict[str, str], threads: int) -> None:
    end_with_parent()
    os.environ.update(environment)
    torch.set_num_threads(threads)
    with telling_the_user():
        _as_rank(work, cfg)


def _spawn(work: Callable[[Config], None], cfg: Config, ranks: int) -> None:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address, port = probe.getsockname()
    context, threads = multiprocessing.get_context("spawn"), max(torch.get_num_threads() // ranks, 1)
    arguments = [(work, cfg, _environment(rank, ranks, ranks, address, port), threads) for rank in range(ranks)]
    running = [context.Process(target=_spawned, args=own) for own in arguments]
    for process in running:
        process.start()
    try:
        while running:
            ended = multiprocessing.connection.wait([process.sentinel for process in running])
            for process in [process for process in running if process.sentinel in ended]:
                process.join()
                running.remove(process)
                if process.exitcode:
                    raise SystemExit(process.exitcode if process.exitcode > 0 else 128 - process.exitcode)
    finally:
        for process in running:
            process.join(1)  # Time to say why it stops.
            process.kill()


def on_every_rank(work: Callable[[Config], None], cfg: Config) -> None:
    """Run `work` here, as this rank of torchrun or Slurm, or in one new process per device."""
    if "RANK" not in os.environ and int(os.environ.get("SLURM_STEP_NUM_TASKS", "1")) > 1:
        from pytorch_lightning.plugins.environments import SLURMEnvironment

        slurm, nodes = SLURMEnvironment(), int(os.environ["SLURM_STEP_NUM_NODES"])
        ranks = slurm.world_size()
        os.environ.update(_environment(slurm.global_rank(), ranks, ranks // nodes, slurm.main_address, slurm.main_port))
    if "RANK" in os.environ and int(os.environ.get("WORLD_SIZE", "1")) > 1:
        _as_rank(work, cfg)
    elif cfg["trainer"]["num_nodes"] != 1:
        raise UserError("trainer.num_nodes above 1 needs a launcher. Start the command with torchrun or through Slurm.")
    elif (ranks := len(device_indices(cfg))) > 1:
        _spawn(work, cfg, ranks)
    else:
        work(cfg)
