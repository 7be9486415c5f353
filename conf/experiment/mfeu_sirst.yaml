# @package _global_
# MFEU-Net on SIRST.
defaults:
  - override /data: sirst
