# @package _global_
model:
  size: ${augment.size}
data: {batch_size: 16}
augment: {size: 256, flips: true}
trainer:
  max_epochs: ${unless:${trainer.max_steps},1500}
