"""Detectors, their losses and prediction for objects in fog."""

# The built-in detectors by the name that `model=` takes and weights store.
NETWORKS = {
    "three_encoder": "network:FogDetector",
    "faster_rcnn": "standard:FasterRCNN",
    "retinanet": "standard:RetinaNet",
    "fcos": "standard:FCOS",
}
