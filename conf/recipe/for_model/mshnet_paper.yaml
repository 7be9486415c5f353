# @package _global_
model:
  size: ${augment.size}
data: {batch_size: 4}
augment: {size: 256, flips: true}
trainer:
  max_epochs: ${unless:${trainer.max_steps},400}
