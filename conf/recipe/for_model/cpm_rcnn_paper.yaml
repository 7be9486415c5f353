# @package _global_
defaults: [mmdetection_paper, _self_]
model: {anchor: 8}
trainer:
  max_epochs: ${unless:${trainer.max_steps},24}
