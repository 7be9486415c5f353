# @package _global_
method:
  adaptation: {source_only: 0.625}  # 10 of the authors' 16 epochs
