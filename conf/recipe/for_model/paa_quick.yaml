# @package _global_
model: {backbone: resnet18.a1_in1k, width: 96}
