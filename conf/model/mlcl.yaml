# @package _global_
defaults:
  - override /method: supervised
  - override /loss: soft_iou
  - override /optim: rival
made_for: {model: infrared}
model: {name: mlcl, width: 16, blocks: 3, size: null}
