"""Tiny detectors of transformers with random weights, saved as the hub holds them."""

import json

import torch

LABELS = {0: "N/A", 1: "Car", 2: "pedestrian", 3: "van", 4: "kite"}
_SMALL = {"id2label": LABELS, "d_model": 32, "num_queries": 12, "encoder_layers": 1, "decoder_layers": 2}
_SMALL |= {"encoder_ffn_dim": 32, "decoder_ffn_dim": 32, "encoder_attention_heads": 2, "decoder_attention_heads": 2}
_REAL_TIME = {"encoder_hidden_dim": 32, "decoder_in_channels": [32] * 3, "encoder_in_channels": [16, 24, 32]}
_REAL_TIME |= {"num_denoising": 8}
_RESNET = {"embedding_size": 8, "hidden_sizes": [8, 16, 24, 32], "depths": [1] * 4, "layer_type": "basic"}
_HGNET = {"stem_channels": [3, 8, 8], "stage_in_channels": [8, 8, 16, 24], "stage_mid_channels": [8] * 4}
_HGNET |= {"stage_out_channels": [8, 16, 24, 32], "hidden_sizes": [8, 16, 24, 32], "stage_num_blocks": [1] * 4}
_HGNET |= {"stage_numb_of_layers": [1] * 4}
CONFIGS = {
    "detr": {"backbone_config": {"model_type": "resnet", **_RESNET, "out_indices": [4]}},
    "rt_detr_v2": _REAL_TIME
    | {"backbone_config": {"model_type": "rt_detr_resnet", **_RESNET, "out_indices": [2, 3, 4]}},
    "d_fine": _REAL_TIME | {"backbone_config": {"model_type": "hgnet_v2", **_HGNET, "out_indices": [2, 3, 4]}},
}


def write_detector(folder, kind="detr"):
    """Gives the transformers model."""
    import transformers

    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(kind, **json.loads(json.dumps(CONFIGS[kind])), **_SMALL)
    model = transformers.AutoModelForObjectDetection.from_config(config).eval()
    model.save_pretrained(folder)
    size = {"shortest_edge": 96, "longest_edge": 96} if kind == "detr" else {"height": 96, "width": 96}
    (folder / "preprocessor_config.json").write_text(json.dumps({"size": size, "do_normalize": kind == "detr"}))
    return model
