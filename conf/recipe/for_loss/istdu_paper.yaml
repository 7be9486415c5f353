# @package _global_
loss: {iou_weight: 0.0}
