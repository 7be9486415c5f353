# @package _global_
defaults:
  - override /method: supervised
  - override /loss: sls
  - override /optim: rival
made_for: {model: infrared}
model: {name: mshnet, width: 16, size: null}
