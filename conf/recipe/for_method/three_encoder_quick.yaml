# @package _global_
teacher:
  clear_length: ${on_demo:1.0,2.0}  # Guidance needs a teacher that is better than its student.
trainer:  # The student's part of the recipe's updates. Its teachers take the rest.
  max_steps: ${unless:${trainer.max_epochs},${on_demo:200,600}}
