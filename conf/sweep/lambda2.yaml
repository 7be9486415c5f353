# @package _global_
# The weight of the texture loss.
made_for: {sweep: fog}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      loss.lambda2: 0.6,0.8,1.0,1.2,1.4,1.6
