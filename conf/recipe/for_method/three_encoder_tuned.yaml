# @package _global_
trainer:  # The student's part of the recipe's epochs. Its teachers take the rest.
  max_epochs: ${unless:${trainer.max_steps},60}
