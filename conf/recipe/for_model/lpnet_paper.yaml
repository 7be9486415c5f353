# @package _global_
defaults:
  - _self_
  - optional lpnet_paper: ${data}
model:
  size: ${augment.size}
  stride: 10
  min_max: true
data: {batch_size: 8}
augment: {size: 120}
trainer:
  max_epochs: ${unless:${trainer.max_steps},600}
