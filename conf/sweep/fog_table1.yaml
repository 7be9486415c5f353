# @package _global_
# Table 1 of the fog paper, without its unidentified PPA.
made_for: {sweep: fog}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: cpm_rcnn,libra_rcnn,vfnet,paa,gfl,sabl,cst_da,three_encoder
