# @package _global_
defaults: [infrared_tuned, _self_]
data: {batch_size: 4}
augment: {size: 128}
trainer:
  max_steps: ${unless:${trainer.max_epochs},3000}
