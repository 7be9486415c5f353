# @package _global_
# Tables 2 and 3 of the MFEU-Net paper.
made_for: {sweep: infrared}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      ablation: none,rsurd,resnet,no_attention
