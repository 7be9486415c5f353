"""ONNX files: the network with its decoding in the graph, and the rest of the card in the metadata."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from faintsight.core.errors import UserError
from faintsight.core.files import atomic
from faintsight.models.predictor import STRIDE, Predictor
from faintsight.models.registry import predictor_class
from faintsight.models.weights import CARD_KEY, parse_card

INPUT = "images"


def export(predictor: Predictor[Any], path: Path) -> None:
    """Write a graph that takes any batch size, and any height and width that are multiples of 32."""
    example = torch.zeros(2, predictor.channels, 4 * STRIDE, 5 * STRIDE)
    axes = {0: "batch", 2: "height", 3: "width"}
    torch.onnx.register_custom_op_symbolic("aten::asinh", lambda graph, values: graph.op("Asinh", values), 9)
    with atomic(path) as partial:
        torch.onnx.export(
            predictor.graph,
            (example,),
            partial,
            input_names=[INPUT],
            output_names=list(predictor.outputs),
            dynamic_axes={INPUT: axes},
            dynamo=False,
        )
        import onnx

        model = onnx.load(partial)
        onnx.helper.set_model_props(
            model, {CARD_KEY: predictor.card.model_dump_json(), "preprocessing": predictor.__doc__ or ""}
        )
        onnx.save(model, partial)


class Session(nn.Module):
    """An ONNX Runtime session in the place of a graph."""

    def __init__(self, path: Path) -> None:
        import onnxruntime

        super().__init__()
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Several workers share the cores.
        providers = [
            name
            for name in ("CUDAExecutionProvider", "CPUExecutionProvider")
            if name in onnxruntime.get_available_providers()
        ]
        try:
            self.session = onnxruntime.InferenceSession(path.read_bytes(), options, providers)
        except Exception as error:  # Its errors share no base class.
            raise UserError(f"{path} is not a whole ONNX file. Export it again with command=export.") from error

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return tuple(map(torch.from_numpy, self.session.run(None, {INPUT: images.contiguous().numpy()})))


def load_exported(path: Path, inference: Mapping[str, Any]) -> Predictor[Any]:
    session = Session(path)
    card = parse_card(session.session.get_modelmeta().custom_metadata_map.get(CARD_KEY, ""), path)
    predictor: Predictor[Any] = predictor_class(card.task)(nn.Identity(), card.with_inference(inference))
    predictor.graph = session
    return predictor
