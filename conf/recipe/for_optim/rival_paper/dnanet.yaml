# @package _global_
optim: {name: adagrad, lr: 0.05, final_lr: 2.0e-4}
