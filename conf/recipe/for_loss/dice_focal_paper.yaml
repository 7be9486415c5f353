# @package _global_
loss: {alpha: 0.75, gamma: 2.0, focal_over: pixels, side_weight: 0.0}
