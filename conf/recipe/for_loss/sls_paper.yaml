# @package _global_
loss: {warmup: 0.015}  # 6 of 400 epochs
