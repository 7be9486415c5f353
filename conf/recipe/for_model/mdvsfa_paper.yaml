# @package _global_
data: {batch_size: 20}
augment: {size: 128, resize: false}
trainer:
  max_epochs: ${unless:${trainer.max_steps},30}
