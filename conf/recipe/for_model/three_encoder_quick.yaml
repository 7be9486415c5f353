# @package _global_
model: {backbone: resnet18.a1_in1k, head: anchor_free, width: 96}
