# @package _global_
optim: {name: adagrad, lr: 0.05}
