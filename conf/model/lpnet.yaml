# @package _global_
defaults:
  - override /method: supervised
  - override /loss: lpnet
  - override /optim: rival
made_for: {model: infrared}
model: {name: lpnet, width: 32, stride: 15, min_max: false, size: null}
