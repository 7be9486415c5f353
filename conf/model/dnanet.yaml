# @package _global_
defaults:
  - override /method: supervised
  - override /loss: soft_iou
  - override /optim: rival
made_for: {model: infrared}
model: {name: dnanet, width: 16, size: null}
