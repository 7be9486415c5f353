"""Every network's training step on tensors that claim to lie on another device, which catches one left on the CPU."""

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv

from faintsight.commands.config.compose import CONF
from faintsight.commands.parts import make_part
from faintsight.core.batches import BoxTargets
from faintsight.core.files import read_yaml
from faintsight.models import create_model, fog, infrared

# Filters have no step. The steps that torchvision and transformers take branch on values, which fake tensors lack.
_OTHERS = ("classical.", "standard:", "ready:")
LEARNING = [name for name, path in (infrared.NETWORKS | fog.NETWORKS).items() if not path.startswith(_OTHERS)]


def on_gpu(module):
    for layer in module.modules():
        for name, own in layer._parameters.items():
            if own is not None:
                layer._parameters[name] = torch.nn.Parameter(torch.empty(own.shape, device="cuda"))
        for name, own in layer._buffers.items():
            if own is not None:
                layer._buffers[name] = torch.empty(own.shape, dtype=own.dtype, device="cuda")


@pytest.mark.parametrize("name", LEARNING)
def test_a_step_stays_on_the_device(name):
    config = read_yaml(CONF / f"model/{name}.yaml")
    arguments = {key: value for key, value in config["model"].items() if key not in ("name", "pretrained")}
    loss = None
    if name in fog.NETWORKS:
        model = create_model(name, ["a", "b"], inference={"size": 64}, **arguments | {"backbone": "test_resnet"})
    else:
        model = create_model(name, **arguments)
        chosen = next(own["override /loss"] for own in config["defaults"] if "override /loss" in own)
        loss = make_part(read_yaml(CONF / f"loss/{chosen}.yaml")["loss"], "loss")
    with FakeTensorMode(allow_non_fake_inputs=True, shape_env=ShapeEnv()), torch.no_grad():
        on_gpu(torch.nn.ModuleList([model, loss]))
        images = targets = torch.empty(2, model.channels, 128, 128, device="cuda")
        if name in fog.NETWORKS:
            labels = torch.empty(2, 3, dtype=torch.long, device="cuda")
            targets = BoxTargets(torch.empty(2, 3, 4, device="cuda"), labels, labels > 0)
        terms = model.loss_terms(images, targets, loss)
    assert {(term.device.type, term.ndim) for term in terms.values()} == {("cuda", 0)}
