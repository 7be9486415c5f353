# @package _global_
optim: {name: sgd, lr: 0.007, weight_decay: 5.0e-4, warmup: 0.01, final_lr: 0.0, ema: 0.0}
