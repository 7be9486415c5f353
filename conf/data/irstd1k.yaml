# @package _global_
made_for: {data: infrared}
data:
  name: irstd1k
  drop_repeats: true
