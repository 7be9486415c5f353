# @package _global_
augment: {size: 1024, crop: [512, 1024]}
