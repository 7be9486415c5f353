# @package _global_
data: {batch_size: 16}
augment: {size: 256, zoom: 0.6, contrast: 0.25, brightness: 0.3, generated: 0.0, faults: 0.0}
trainer:
  max_steps: ${unless:${trainer.max_epochs},20000}
  gradient_clip_val: 1.0
