# @package _global_
model: {side_outputs: 2}
