# @package _global_
# The paper's 901/100 split is not published, so one of that size is drawn.
data: {val_fraction: 0, test_fraction: 0.1}
augment: {size: 512}
