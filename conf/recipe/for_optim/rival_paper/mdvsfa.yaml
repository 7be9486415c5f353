# @package _global_
optim: {name: adam, lr: 1.0e-4, momentum: 0.5, final_lr: 0.04}
