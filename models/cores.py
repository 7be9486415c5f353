"""How many CPU cores this process may use."""

import os


def usable_cores() -> int:
    """Under Slurm or in a container, that is fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
