# @package _global_
# MFEU-Net on generated scenes.
defaults:
  - override /data: mfeu_demo
  - override /recipe: quick
