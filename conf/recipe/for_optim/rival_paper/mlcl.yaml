# @package _global_
# The authors publish no training code. This is BasicIRSTD's optimiser.
optim: {name: adam, lr: 5.0e-4}
