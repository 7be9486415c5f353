# @package _global_
model: {backbone: darknet53.c2ns_in1k, anchor: 8}
