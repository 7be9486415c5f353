# @package _global_
model: {backbone: resnet50.a1_in1k, head: anchor_free, width: 192}
