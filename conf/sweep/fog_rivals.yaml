# @package _global_
# All built-in detectors.
made_for: {sweep: fog}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: faster_rcnn,retinanet,fcos,cpm_rcnn,libra_rcnn,vfnet,paa,gfl,sabl,cst_da,three_encoder
