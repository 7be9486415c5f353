"""What papers call the methods, ablations and datasets. A user's own keep the names that they were given."""

from collections.abc import Mapping
from typing import Any

# In the order of a table's rows, with the project's own methods last.
METHODS = {
    "tophat": "Top-hat",
    "mpcm": "MPCM",
    "ipi": "IPI",
    "fkrw": "FKRW",
    "mdvsfa": "MDvsFA",
    "acm": "ACM",
    "istdu": "ISTDU-Net",
    "mlcl": "MLCL-Net",
    "lpnet": "LPNet",
    "dnanet": "DNANet",
    "uiunet": "UIU-Net",
    "mshnet": "MSHNet",
    "faster_rcnn": "Faster R-CNN",
    "libra_rcnn": "Libra R-CNN",
    "cpm_rcnn": "CPM R-CNN",
    "retinanet": "RetinaNet",
    "fcos": "FCOS",
    "sabl": "SABL",
    "paa": "PAA",
    "gfl": "GFL",
    "vfnet": "VFNet",
    "cst_da": "CST-DA",
    "mfeu": "MFEU-Net",
    "three_encoder": "three-encoder",
}
ABLATIONS = {
    "baseline": "baseline",
    "kg": "KG",
    "se": "SE",
    "ta": "TA",
    "se_ta": "SE + TA",
    "kg_ta": "KG + TA",
    "kg_se": "KG + SE",
    "resnet": "ResNet",
    "rsurd": "RSURD",
    "no_attention": "no attention",
    "none": "full",
}
DATASETS = {"sirst": "SIRST", "mfirst": "MFIRST", "irstd1k": "IRSTD-1k", "cityscapes": "Cityscapes", "coco": "COCO"}
SYMBOLS = {"loss.lambda1": "λ₁", "loss.lambda2": "λ₂"}


def key_name(key: str) -> str:
    return SYMBOLS.get(key, key.removesuffix("._target_"))


def value_name(key: str, value: Any) -> str:
    """Of an import path, only the class."""
    return "–" if value is None else str(value).rpartition(".")[2] if key.endswith("._target_") else str(value)


def settings_text(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{key_name(key)}={value_name(key, value)}" for key, value in values.items() if value is not None)


def order(value: Any, known: Mapping[str, str]) -> tuple[int, Any]:
    """A sort key: None, then numbers, then known names in their order, then other values."""
    if value is None or isinstance(value, int | float):
        return (0, 0) if value is None else (1, value)
    return (2, list(known).index(value)) if isinstance(value, str) and value in known else (3, str(value))
