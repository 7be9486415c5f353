# @package _global_
augment: {size: 160, crop: [96, 160]}
teacher: {clear_length: 1.0}
optim: {lr: 2.0e-3}
trainer:
  max_steps: ${unless:${trainer.max_epochs},200}
