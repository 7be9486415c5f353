# @package _global_
data: {val_fraction: 0}
