"""From a transformers detector on the Hugging Face hub, or in a folder, to a weights file of ours."""

import hashlib
import json
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from torch import Tensor

from faintsight.core.errors import UserError, log
from faintsight.core.files import cache_folder, read_json
from faintsight.models import HUB
from faintsight.models.card import Card
from faintsight.models.fog.ready import parsed_config

CONFIG, PROCESSOR = "config.json", "preprocessor_config.json"
_UNUSED_LABEL = "N/A"  # COCO numbers its 80 classes up to 90.


def _downloaded(name: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import RemoteEntryNotFoundError

    try:
        if isinstance(cached := try_to_load_from_cache(name, "model.safetensors"), str):
            return Path(cached).parent
        log.info("Downloading the detector %s from huggingface.co into that hub's cache.", name)
        commit = Path(hf_hub_download(name, CONFIG)).parent.name
        with suppress(RemoteEntryNotFoundError):
            hf_hub_download(name, PROCESSOR, revision=commit)
        return Path(hf_hub_download(name, "model.safetensors", revision=commit)).parent
    except Exception as error:  # The hub's client and its transport each raise kinds of their own.
        raise UserError(
            f"{name} could not be downloaded from the Hugging Face hub ({type(error).__name__}). Check the name; or "
            f"copy its {CONFIG}, {PROCESSOR} and model.safetensors into a folder, and give that as checkpoint=DIR."
        ) from error


def _input_settings(processor: dict[str, Any], kind: str) -> tuple[dict[str, Any], int]:
    """The network's arguments that describe its input, and the longer side to predict at."""
    is_real_time = kind in ("rt_detr", "rt_detr_v2", "d_fine")
    size = processor.get("size", {"height": 640, "width": 640} if is_real_time else {})
    size = size if isinstance(size, dict) else {}
    arguments: dict[str, Any] = {}
    if processor.get("do_normalize", not is_real_time):
        arguments["mean"] = [255 * own for own in processor.get("image_mean", (0.485, 0.456, 0.406))]
        arguments["deviation"] = [255 * own for own in processor.get("image_std", (0.229, 0.224, 0.225))]
    if "height" in size:
        return arguments | {"stretched_to": [size["height"], size["width"]]}, max(size.values())
    return arguments, size.get("longest_edge", 1333)


def converted(folder: Path) -> tuple[Card, dict[str, Tensor]]:
    import transformers

    config = parsed_config(json.dumps(read_json(folder / CONFIG)))
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    safely = {"use_safetensors": True, "use_kernels": False, "trust_remote_code": False, "local_files_only": True}
    try:
        detector, loading = transformers.AutoModelForObjectDetection.from_pretrained(
            folder, config=config, output_loading_info=True, **safely
        )
    except Exception as error:  # transformers and safetensors each raise kinds of their own.
        raise UserError(f"{folder} holds no whole detector ({error}). It needs a model.safetensors.") from error
    if loading["missing_keys"]:
        raise UserError(f"{folder} lacks {min(loading['missing_keys'])}. Choose weights that were trained to detect.")
    processor = read_json(folder / PROCESSOR) if (folder / PROCESSOR).is_file() else {}
    arguments, size = _input_settings(processor, config.model_type)
    outputs: dict[str, list[int]] = {}
    for number, name in sorted(config.id2label.items()):
        if name != _UNUSED_LABEL:
            outputs.setdefault(name, []).append(number)
    card = Card(
        task="fog",
        network="ready",
        arguments=arguments | {"config": config.to_json_string(use_diff=False), "outputs": list(outputs.values())},
        inference={"size": size, "tile": size, "stretch": True, "nms_iou": 0.7},
        classes=list(outputs),
        class_ids=[own[0] for own in outputs.values()],
    )
    return card, {f"detector.{name}": tensor for name, tensor in detector.state_dict().items()}


def ready_weights(path: Path) -> Path:
    """The weights file in our cache for `hf:OWNER/NAME` or a transformers folder. It is written on first use."""
    from faintsight.models.weights import save_weights

    folder = path if path.is_dir() else _downloaded(path.as_posix().removeprefix(HUB))
    files = [(str(file.resolve()), file.stat().st_size, file.stat().st_mtime_ns) for file in sorted(folder.iterdir())]
    name = hashlib.sha256(ascii([files, version("transformers"), Path(__file__).read_bytes()]).encode()).hexdigest()
    if not (file := cache_folder() / "detectors" / f"{name[:24]}.safetensors").exists():
        save_weights(file, *converted(folder))
    return file
