# @package _global_
model:
  size: ${augment.size}
data: {batch_size: 2}
augment: {size: 512, flips: true}
trainer:
  max_epochs: ${unless:${trainer.max_steps},12000}
