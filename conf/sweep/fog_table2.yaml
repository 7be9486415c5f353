# @package _global_
# Table 2 of the fog paper, without its unidentified PPA.
made_for: {sweep: fog}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: libra_rcnn,vfnet,paa,gfl,sabl,three_encoder
