# @package _global_
defaults: [fog_tuned, _self_]
data: {batch_size: 8}
augment: {size: 320, crop: [192, 320], zoom: 0.3}
trainer:
  max_epochs: null
  max_steps: ${unless:${trainer.max_epochs},1950}  # three_encoder's 600, with its teachers' 1200 and 150
