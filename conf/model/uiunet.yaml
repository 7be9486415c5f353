# @package _global_
defaults:
  - override /method: supervised
  - override /loss: cross_entropy
  - override /optim: rival
made_for: {model: infrared}
model: {name: uiunet, width: 64, size: null}
