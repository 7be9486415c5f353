# @package _global_
# The authors publish no training code, so the batch and the length are our choice.
model:
  size: ${augment.size}
data: {batch_size: 8}
augment: {size: 512}
trainer:
  max_epochs: ${unless:${trainer.max_steps},400}
