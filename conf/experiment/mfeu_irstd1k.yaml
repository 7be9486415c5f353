# @package _global_
# MFEU-Net on IRSTD-1k.
defaults:
  - override /data: irstd1k
