# @package _global_
optim: {name: adagrad, lr: 0.05, weight_decay: 1.0e-4}
