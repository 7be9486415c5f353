# @package _global_
# The real-time network of checkpoint=shipped_fast.
defaults:
  - override /method: supervised
  - override /loss: dice_focal
  - override /optim: small_unet
made_for: {model: infrared}
model:
  name: small_unet
  widths: [16, 32, 48, 48, 48]
  knee: 3.0
