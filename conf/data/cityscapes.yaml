# @package _global_
made_for: {data: fog}
data:
  name: cityscapes
