# @package _global_
optim: {name: lookahead_radamw, lr: 1.0e-3, weight_decay: 1.0e-4, warmup: 0.004, final_lr: 0.0}
