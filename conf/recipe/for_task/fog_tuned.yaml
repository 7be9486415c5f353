# @package _global_
data: {batch_size: 16}
augment: {size: 640, crop: [384, 640], zoom: 0.4}
trainer:
  max_epochs: ${unless:${trainer.max_steps},135}  # three_encoder's 60, with its teachers' 60 and 15
  gradient_clip_val: 10.0
