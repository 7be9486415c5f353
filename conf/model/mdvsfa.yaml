# @package _global_
defaults:
  - override /method: mdvsfa
  - override /loss: mdvsfa
  - override /optim: rival
made_for: {model: infrared}
model: {name: mdvsfa, width: 64, size: null}
