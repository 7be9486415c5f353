# @package _global_
# The best that we know. Its values are in the for_* folders.
