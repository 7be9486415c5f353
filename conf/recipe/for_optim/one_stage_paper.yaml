# @package _global_
# The authors' 0.01 for 16 images, scaled to the recipe's 2.
defaults: [detector_paper, _self_]
optim: {lr: 0.00125, weight_decay: 1.0e-4}
