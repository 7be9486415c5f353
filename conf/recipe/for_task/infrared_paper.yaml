# @package _global_
data: {batch_size: 8}
augment: {size: 320, resize: true, flips: false}
trainer:
  max_epochs: ${unless:${trainer.max_steps},100}
