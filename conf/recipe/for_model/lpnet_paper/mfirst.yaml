# @package _global_
data: {batch_size: 20}
trainer:
  max_epochs: ${unless:${trainer.max_steps},40}
