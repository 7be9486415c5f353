# @package _global_
teacher:
  clear_length: ${on_demo:1.0,2.0}  # Guidance needs a teacher that is better than its student.
