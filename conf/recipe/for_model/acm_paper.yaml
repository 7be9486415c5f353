# @package _global_
model:
  size: ${augment.size}
data: {batch_size: 8}
augment: {size: 480, flips: true}
trainer:
  max_epochs: ${unless:${trainer.max_steps},300}
