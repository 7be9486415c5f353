# @package _global_
data: {batch_size: 2}
augment: {size: 608, crop: [608, 608], zoom: 0.25}
trainer:
  max_epochs: ${unless:${trainer.max_steps},100}
  gradient_clip_val: 10.0
