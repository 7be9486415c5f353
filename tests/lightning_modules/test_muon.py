import copy

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from faintsight.lightning_modules.muon import Muon, orthogonalised


@given(st.integers(1, 12), st.integers(24, 40), st.booleans())
def test_singular_values_come_near_one(rows, columns, tall):
    matrices = torch.randn(2, rows, columns, generator=torch.Generator().manual_seed(0))
    values = torch.linalg.svdvals(orthogonalised(matrices.mT if tall else matrices))
    assert values.numpy() == pytest.approx(0.93, abs=0.3)


def test_convolutions_step_as_in_torchs_muon_and_the_rest_as_in_adamw():
    torch.manual_seed(0)
    conv = nn.Conv2d(6, 8, 3).to(memory_format=torch.channels_last)
    start = conv.weight.detach().flatten(1).clone()
    matrix, bias = nn.Parameter(start.clone()), copy.deepcopy(conv.bias)
    options = {"lr": 0.01, "weight_decay": 0.1}
    references = torch.optim.Muon([matrix], momentum=0.9, adjust_lr_fn="match_rms_adamw", **options)
    optimisers = [Muon(conv.parameters(), **options), references, torch.optim.AdamW([bias], **options)]
    for _ in range(4):
        matrix.grad, bias.grad = torch.randn_like(matrix), torch.randn_like(bias)
        conv.weight.grad, conv.bias.grad = matrix.grad.view(8, 6, 3, 3).clone(), bias.grad.clone()
        for optimiser in optimisers:
            optimiser.step()
    # torch orthogonalises in bf16.
    assert (conv.weight.flatten(1) - matrix).norm() < 0.03 * (matrix - start).norm()
    torch.testing.assert_close(conv.bias, bias)
