# @package _global_
# The weight of knowledge guidance.
made_for: {sweep: fog}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      loss.lambda1: 0.6,0.8,1.0,1.2,1.4,1.6
