"""Choosing the device and the precision that this machine can really use."""

import functools
import os
import warnings

import torch

from faintsight.core.errors import UserError, log

_WHEEL_ADVICE = (
    "Install the torch wheel for your GPU and driver from https://pytorch.org/get-started/locally/; "
    "for a V100, or a driver older than 580, that is the CUDA 12.6 one."
)


@functools.cache
def cuda_fault(index: int = 0) -> str | None:
    """Why a visible GPU cannot be used, found by running a kernel: `is_available` also counts GPUs that cannot."""
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(1, device=f"cuda:{index}").add(1).item()
    except (RuntimeError, AssertionError) as error:
        return str(error).strip().partition("\n")[0]
    return None


def device_indices(accelerator: str, devices: int | str | list[int]) -> list[int]:
    """The devices of this machine that `trainer.devices` means."""
    gpus = torch.cuda.device_count() if accelerator in ("auto", "gpu", "cuda") else 0
    if isinstance(devices, list):
        indices = devices
    elif "LOCAL_WORLD_SIZE" in os.environ:
        indices = list(range(int(os.environ["LOCAL_WORLD_SIZE"])))
    else:
        indices = list(range(devices if isinstance(devices, int) and devices > 0 else gpus or 1))
    if gpus and max(indices) >= gpus:
        raise UserError(f"trainer.devices={devices}, but {gpus} GPUs are visible. Ask for fewer.")
    return indices


@functools.cache
def pick_device(accelerator: str = "auto", index: int = 0) -> torch.device:
    """The device for `trainer.accelerator`. With `auto`, a GPU that torch cannot use gives way to the CPU."""
    if accelerator in ("auto", "gpu", "cuda") and torch.cuda.device_count():
        if not (fault := cuda_fault(index)):
            return torch.device("cuda", index)
        if accelerator != "auto":
            raise UserError(f"This torch cannot use the GPU ({fault}). {_WHEEL_ADVICE}")
        log.warning("This torch cannot use the GPU (%s), so the CPU is used. %s", fault, _WHEEL_ADVICE)
        # Or torch's optimisers would still ask it for its stream. Lightning has torch count GPUs that cannot run.
        os.environ.update(CUDA_VISIBLE_DEVICES="", PYTORCH_NVML_BASED_CUDA_CHECK="0")
    if accelerator in ("auto", "gpu", "mps") and torch.backends.mps.is_available():
        return torch.device("mps")
    if accelerator not in ("auto", "cpu"):
        raise UserError(f"trainer.accelerator={accelerator}, but torch sees no such device. Use cpu. {_WHEEL_ADVICE}")
    return torch.device("cpu")


def has_bf16(device: torch.device) -> bool:
    """Whether the hardware itself computes in bfloat16. Emulating it is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def local_rank() -> int:
    return int(os.environ.get("LOCAL_RANK", "0"))
