# @package _global_
augment: {size: 160, crop: [96, 160]}
trainer:
  max_steps: ${unless:${trainer.max_epochs},450}  # three_encoder's 200, with its teachers' 200 and 50
