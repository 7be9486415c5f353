# @package _global_
defaults:
  - override /method: supervised
  - override /loss: istdu
  - override /optim: rival
made_for: {model: infrared}
model: {name: istdu, width: 16, size: null}
