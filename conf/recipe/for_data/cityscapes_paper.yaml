# @package _global_
data: {val_fraction: 0, drop_empty: true}
