# @package _global_
defaults: [detector_paper, _self_]
optim: {lr: 0.001, weight_decay: 5.0e-4}
