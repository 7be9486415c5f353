# @package _global_
defaults:
  - _self_
  - optional soft_iou_paper: ${model}
loss: {smoothing: 1.0}
