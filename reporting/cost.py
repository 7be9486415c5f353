"""What a predictor costs: parameters, multiply-adds and frames per second."""

import math
import statistics
import time
from typing import Any

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from faintsight.core.errors import log
from faintsight.models import registry
from faintsight.models.exported import Session
from faintsight.models.predictor import Predictor

SECONDS = 0.2  # of timing. A slower predictor is timed on one frame.


def _deformable_flops(_: Any, weight: Any, *__: Any, out_shape: Any, **___: Any) -> int:
    return 2 * math.prod(out_shape) * math.prod(weight[1:])


def _size(predictor: Predictor[Any], image: np.ndarray) -> dict[str, int | None]:
    """Parameters, and the multiply-adds of convolutions and matrix products, as papers count them.

    Folding, widening and exporting change both, so a fresh copy of the network is counted. Only a detector's work can
    depend on its weights, through the number of boxes that reach a second stage.
    """
    with torch.random.fork_rng([]):
        fresh = registry.build(getattr(predictor, "own_card", predictor.card)).eval()
    parameters = sum(tensor.numel() for tensor in fresh.parameters())
    if not parameters:  # A classical filter spends its time on other operations than those that are counted.
        return {"parameters": 0, "multiply_adds": None}
    trained = predictor.card.task == "fog" and not isinstance(predictor.graph, Session)
    counted = predictor if trained else fresh.to(predictor.device)
    deformable = getattr(torch.ops.torchvision, "deform_conv2d", None)
    with FlopCounterMode(display=False, custom_mapping={deformable: _deformable_flops} if deformable else {}) as flops:
        counted.predict([image])
    return {"parameters": parameters, "multiply_adds": flops.get_total_flops() // 2}


def _frames_per_second(predictor: Predictor[Any], image: np.ndarray) -> float:
    """One frame at a time, from pixels to a result on the host, so a GPU has finished when the clock is read."""
    ends = [time.perf_counter()]
    while ends[-1] - ends[0] < SECONDS:
        predictor.predict([image])
        ends.append(time.perf_counter())
    return 1 / statistics.median(np.diff(ends).tolist())


def _device_name(predictor: Predictor[Any]) -> str:
    device, threads = predictor.device, torch.get_num_threads()
    capabilities: Any = getattr(torch.cpu, "get_capabilities", dict)
    cpu = capabilities().get("cpu_name") or "CPU"
    if isinstance(predictor.graph, Session):
        return f"ONNX Runtime's {predictor.graph.session.get_providers()[0]}, {cpu}"
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type
    name = f"{cpu}, {threads} thread{'s' * (threads > 1)}" if device.type == "cpu" else name
    return f"{name}, {'bfloat16' if predictor.bf16 else 'float32'}"


def measure_cost(predictor: Predictor[Any], image: np.ndarray) -> dict[str, Any]:
    """The cost of predicting `image`. What cannot be measured is left out, since it is not worth a finished run.

    Returns:
        `network`; `input`, the width and height that the network is given; `parameters`; `multiply_adds`;
        `frames_per_second`; and the `device` that it holds for.
    """
    cost: dict[str, Any] = {"network": predictor.card.network}
    shapes: list[torch.Size] = []
    try:
        with predictor.graph.register_forward_pre_hook(lambda _, inputs: shapes.append(inputs[0].shape)):
            predictor.predict([image])  # This is also the warm-up.
        cost["input"] = list(shapes[0][:1:-1] if shapes else image.shape[1::-1])
        cost |= {"frames_per_second": _frames_per_second(predictor, image), "device": _device_name(predictor)}
        cost |= _size(predictor, image)
    except Exception as error:  # A user's network may raise anything.
        log.warning("The network's cost could not be measured in full (%s).", str(error).partition("\n")[0])
    return cost
