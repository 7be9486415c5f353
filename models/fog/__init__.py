"""Detectors, their losses and prediction for objects in fog."""

# The built-in detectors by the name that `model=` takes and weights store.
NETWORKS = {
    "three_encoder": "network:FogDetector",
    "ready": "ready:ReadyDetector",
    "faster_rcnn": "standard:FasterRCNN",
    "retinanet": "standard:RetinaNet",
    "fcos": "standard:FCOS",
    "gfl": "rivals.gfl:GFL",
    "vfnet": "rivals.vfnet:VFNet",
    "paa": "rivals.paa:PAA",
    "sabl": "rivals.sabl:SABL",
    "libra_rcnn": "rivals.libra:LibraRCNN",
    "cpm_rcnn": "rivals.cpm:CPMRCNN",
    "cst_da": "rivals.two_stage:BoxRegressionRCNN",
}
