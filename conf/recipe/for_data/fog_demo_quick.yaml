# @package _global_
augment: {size: 160, crop: [96, 160]}
trainer:
  max_steps: ${unless:${trainer.max_epochs},200}
