# @package _global_
made_for: {data: fog}
data:
  name: coco
  prior: radial
  drop_repeats: true
