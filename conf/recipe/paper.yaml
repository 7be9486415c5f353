# @package _global_
# As published. Its values are in the for_* folders.
