# @package _global_
# MFEU-Net on MFIRST.
defaults:
  - override /data: mfirst
