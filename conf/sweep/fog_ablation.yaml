# @package _global_
# Table 3 of the fog paper.
made_for: {sweep: fog}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      ablation: baseline,kg,se,ta,se_ta,kg_ta,kg_se,none
