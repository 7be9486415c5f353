# @package _global_
# Its training frames are 128x128.
data: {batch_size: 32}
augment: {size: 128}
