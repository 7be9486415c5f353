# @package _global_
defaults: [fog_tuned, _self_]
teacher: {clear_length: 2.0}  # Guidance needs a teacher that is better than its student.
data: {batch_size: 8}
augment: {size: 320, crop: [192, 320], zoom: 0.3}
optim: {lr: 1.0e-3, ema: 0.99}
trainer:
  max_epochs: null
  max_steps: ${unless:${trainer.max_epochs},600}
