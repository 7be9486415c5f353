# @package _global_
optim: {name: adam, lr: 1.0e-3}
