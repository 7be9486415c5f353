# @package _global_
data: {val_fraction: 0, batch_size: 32}
augment: {size: 128}
