import json

import numpy as np
import pytest
import torch

from faintsight.core.batches import BoxTargets
from faintsight.core.errors import UserError
from faintsight.models import load, registry
from faintsight.models.fog.classes import fine_tuned_outputs, matched_detector
from faintsight.models.fog.ready import parsed_config
from faintsight.models.weights import read_weights
from tests.detectors import CONFIGS, write_detector
from tests.samples import scores, weights

pytestmark = pytest.mark.xdist_group("transformers")  # Its import is slow.
IMAGE = np.random.default_rng(0).integers(256, size=(96, 96, 3), dtype=np.uint8)


@pytest.fixture(scope="module")
def detr(tmp_path_factory):
    write_detector(folder := tmp_path_factory.mktemp("detr"))
    return folder


@pytest.mark.parametrize("kind", CONFIGS)
def test_boxes_are_those_of_the_librarys_own_processing_and_the_loss_has_a_gradient(tmp_path, kind):
    from transformers import DetrImageProcessor, RTDetrImageProcessor

    model = write_detector(tmp_path, kind)
    processor = (DetrImageProcessor if kind == "detr" else RTDetrImageProcessor).from_pretrained(tmp_path)
    image = IMAGE[:70] if kind == "detr" else IMAGE
    with torch.no_grad():
        outputs = model(**processor(images=image, return_tensors="pt"))
    (theirs,) = processor.post_process_object_detection(outputs, 0.0, [image.shape[:2]])
    ours = load(tmp_path, "cpu", bf16=False, nms_iou=1.0, threshold=0.0)(image)
    named = theirs["labels"] > 0
    assert named.any()
    for box, score, label in zip(*(theirs[key][named].numpy() for key in ("boxes", "scores", "labels")), strict=True):
        same = np.isclose(ours.boxes, box.clip(0, [96, len(image)] * 2), atol=0.05).all(1) & (ours.labels == label - 1)
        assert np.isclose(ours.scores[same], score, atol=1e-4).any()

    network = registry.build(read_weights(tmp_path)[0]).network.train()
    targets = BoxTargets(
        torch.tensor([[[9.0, 9, 40, 50]]] * 2), torch.tensor([[1], [-1]]), torch.zeros(2, 1, dtype=bool)
    )
    with torch.autocast("cpu"):
        loss = network.learn(torch.rand(2, 3, 64, 96) * 255, targets)[0]["set"]
    loss.backward()
    assert 0 < torch.stack([own.grad.norm() for own in network.parameters() if own.grad is not None]).sum() < np.inf


def test_classes_are_matched_by_name_or_renamed_and_others_take_a_spare_output(detr):
    renamed = {"van": "car", "pedestrian": "person"}.get
    assert fine_tuned_outputs(read_weights(detr)[0], ["car", "person", "sign"], renamed) == [[1, 3], [2], [4]]
    detector, batch = load(detr, "cpu", bf16=False), torch.rand(1, 3, 64, 64) * 255
    own, matched = detector.graph(batch)[1], matched_detector(detector, ["car", "sign"], renamed).graph(batch)[1]
    assert torch.equal(matched, torch.stack([own[..., [0, 2]].amax(2), 0 * own[..., 0]], dim=2))
    with pytest.raises(UserError, match=r"knows none.*data\.rename"):
        matched_detector(detector, ["sign"], renamed)


def test_a_stored_config_names_nothing_to_fetch(detr):
    config = json.loads((detr / "config.json").read_text())
    assert parsed_config(json.dumps(config | {"_attn_implementation": "someone/kernel"}))._attn_implementation is None
    for change in ({"backbone": "hf_hub:someone/model"}, {"model_type": "bert"}):
        with pytest.raises(UserError, match="Choose"):
            parsed_config(json.dumps(config | change))


def test_without_the_hub_the_message_says_how_to_pass_a_folder(cli, fog_root, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", "empty")
    refusal = cli("command=predict", "experiment=fog_folder", f"source={fog_root / 'val'}", code=2)
    assert "Downloading the detector facebook/detr-resnet-50" in refusal.out + refusal.err
    assert "checkpoint=DIR" in refusal.err


def test_a_ready_detector_tests_fine_tunes_and_teaches(cli, detr, fog, fog_root, tmp_path):
    data = [f"data.root={fog_root}", "data.rename={pedestrian: person}"]
    tested = cli("command=test", f"checkpoint={detr}", *data, "data.curve=[]", "output=tested")
    assert "does not know sign" in tested.out + tested.err
    assert {own["category_id"] for own in json.loads((tmp_path / "tested/detections.json").read_text())} == {1, 2}

    short = [override for override in fog if not override.startswith(("model.", "teacher."))]
    adapting = ["method=self_training", "data.foggy_labels=false", "method.threshold=0.1"]  # as its own teacher
    cli(*short, *adapting, data[1], f"checkpoint={detr}", "output=tuned")
    card, before, after = read_weights(tmp_path / "tuned")[0], weights(detr), weights("tuned")
    assert (card.classes, card.arguments["outputs"]) == (["car", "person", "sign"], [[1], [2], [4]])
    assert 0 < max((after[name] - tensor).abs().max() for name, tensor in before.items()) < 1e-3
    cli("command=test", "checkpoint=tuned", "output=again")
    assert scores("again") == pytest.approx(scores("tuned", "test/"))

    taught = ["method=self_training", f"teacher.checkpoint={detr}", "data.foggy_labels=false", "method.threshold=0"]
    told = cli(*(own for own in fog if "teacher" not in own), *taught, "output=taught")
    assert "objects in 8 photos" in told.out + told.err
    assert "labelled 0 " not in told.out + told.err
