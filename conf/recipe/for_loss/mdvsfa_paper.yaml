# @package _global_
loss: {error: squared}
