# @package _global_
# Cityscapes to Foggy Cityscapes.
defaults:
  - override /task: fog
  - override /data: cityscapes
  - override /model: three_encoder
