# @package _global_
# The authors' 0.02 for 16 images, scaled to the recipe's 2.
defaults: [detector_paper, _self_]
optim: {lr: 0.0025, weight_decay: 1.0e-4}
