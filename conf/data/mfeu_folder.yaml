# @package _global_
made_for: {data: infrared}
data:
  name: mfeu_folder
  root: null
