# @package _global_
loss: {smoothing: 1.0e-6}
