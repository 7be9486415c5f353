import pytest
import torch

from faintsight.core import devices
from faintsight.core.errors import UserError
from tests.samples import scores


@pytest.fixture
def unusable_gpu(monkeypatch):
    """One GPU is counted, and a kernel on it fails, as with an old driver."""
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    for name in ("CUDA_VISIBLE_DEVICES", "PYTORCH_NVML_BASED_CUDA_CHECK"):
        monkeypatch.setenv(name, "1")
    for cached in (devices.cuda_fault, devices.pick_device):
        cached.cache_clear()
    yield
    for cached in (devices.cuda_fault, devices.pick_device):
        cached.cache_clear()


def test_a_gpu_that_torch_cannot_use_gives_way_to_the_cpu(cli, infrared, unusable_gpu):
    told = cli(*infrared, "trainer.limit_test_batches=0", "output=run").out
    assert told.count("Install the torch wheel") == 1
    assert "val/iou" in scores("run")


def test_asking_for_it_is_refused(unusable_gpu):
    with pytest.raises(UserError, match="cannot use the GPU"):
        devices.pick_device("gpu")
