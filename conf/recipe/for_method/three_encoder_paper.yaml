# @package _global_
teachers: joint
loss: {texture_share: null}
