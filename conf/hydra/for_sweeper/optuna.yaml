# @package _global_
hydra:
  sweeper:
    direction: ${better:${objective}}imize
    max_failure_rate: 0.99  # A trial that diverges does not end the search.
