# @package _global_
optim: {name: adam, lr: 1.0e-5, weight_decay: 0.0, warmup: 0.0, final_lr: 1.0, fixed_norm: 0.0, ema: 0.0}
