# @package _global_
# COCO in generated fog.
defaults:
  - override /task: fog
  - override /data: coco
  - override /model: three_encoder
