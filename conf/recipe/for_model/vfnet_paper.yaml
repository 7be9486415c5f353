# @package _global_
defaults: [mmdetection_paper]
