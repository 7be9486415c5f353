# @package _global_
# Your own images and boxes: give data.root=DIR.
defaults:
  - override /task: fog
  - override /data: fog_folder
  - override /model: three_encoder
