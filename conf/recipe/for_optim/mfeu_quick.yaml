# @package _global_
optim: {lr: 8.0e-3, ema: 0.995}
