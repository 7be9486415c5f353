# @package _global_
data: {batch_size: 16}
augment: {size: 640, crop: [384, 640], zoom: 0.4}
trainer:
  max_epochs: ${unless:${trainer.max_steps},60}
  gradient_clip_val: 10.0
