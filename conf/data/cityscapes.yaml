# @package _global_
made_for: {data: fog}
data:
  name: cityscapes
  disk_cache_mb: 40960  # recipe=tuned keeps 12 MB for each of 2,975 frames
