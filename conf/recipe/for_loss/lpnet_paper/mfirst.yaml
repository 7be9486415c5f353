# @package _global_
loss: {attention_weight: 1.0, sigma: 0.95}
