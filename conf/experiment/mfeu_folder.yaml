# @package _global_
# MFEU-Net on your own frames and masks: give data.root=DIR.
defaults:
  - override /data: mfeu_folder
