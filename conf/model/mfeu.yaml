# @package _global_
defaults:
  - override /method: supervised
  - override /loss: dice_focal
  - override /optim: mfeu
made_for: {model: infrared}
model:
  name: mfeu
  widths: [16, 32, 48, 64, 128, 128]
  body: rsu
  attention: true
  convs: 2
  side_outputs: 0
  high_pass: false
  antialias: false
