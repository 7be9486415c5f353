# @package _global_
data: {val_fraction: 0.02}
augment: {crop: [640, 640]}
