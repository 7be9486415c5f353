# @package _global_
trainer:
  max_steps: ${unless:${trainer.max_epochs},300}
