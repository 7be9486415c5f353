# @package _global_
model:
  size: ${augment.size}
data: {batch_size: 3}
augment: {size: 320}
trainer:
  max_epochs: ${unless:${trainer.max_steps},500}
