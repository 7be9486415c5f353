# @package _global_
defaults: [detector_paper, _self_]
optim: {lr: 0.01, weight_decay: 1.0e-4}
