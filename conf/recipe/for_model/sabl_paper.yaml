# @package _global_
defaults: [mmdetection_paper, _self_]
model: {anchor: 4}
