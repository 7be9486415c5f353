"""Starting one process per device, or joining those that torchrun or Slurm started.

Lightning's own launcher would run the whole script again for each rank, which goes wrong under Hydra.
"""

import logging
import os
import socket
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

from faintsight.core.distributed import TIMEOUT, patient_group
from faintsight.core.terminal import end_with_parent, telling_the_user


def set_environment(own: int, ranks: int, local_ranks: int, address: str, port: int) -> None:
    """Set what torchrun would, so that ranks look the same however they were started."""
    values = {"RANK": own, "WORLD_SIZE": ranks, "LOCAL_RANK": own % local_ranks, "LOCAL_WORLD_SIZE": local_ranks}
    values |= {"GROUP_RANK": own // local_ranks, "MASTER_PORT": port}
    os.environ.update({name: str(value) for name, value in values.items()}, MASTER_ADDR=address)


def as_rank(work: Callable[[], None], own_device: Callable[[], torch.device]) -> None:
    """Join the process group that the environment describes, and do the work."""
    if (device := own_device()).type == "cuda":
        torch.cuda.set_device(device)
    dist.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo", timeout=TIMEOUT)
    patient = patient_group()
    work()
    dist.barrier(patient)
    dist.destroy_process_group()
    patient_group.cache_clear()


def _spawned(own: int, ranks: int, address: tuple[str, int], threads: int, *job: Any) -> None:
    end_with_parent()
    set_environment(own, ranks, ranks, *address)
    torch.set_num_threads(threads)
    with telling_the_user():
        as_rank(*job)


def spawn(ranks: int, *job: Any) -> None:
    """Call `as_rank` with `job` in new processes, and end as the first that fails does."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = probe.getsockname()
    logging.getLogger("torch.multiprocessing.spawn").setLevel(logging.ERROR)
    arguments = (ranks, address, max(torch.get_num_threads() // ranks, 1), *job)
    processes = torch.multiprocessing.start_processes(_spawned, arguments, ranks, join=False)
    try:
        while not processes.join(grace_period=1):
            pass
    except torch.multiprocessing.ProcessExitedException as ended:
        raise SystemExit(ended.exit_code if ended.exit_code > 0 else 128 - ended.exit_code) from None
