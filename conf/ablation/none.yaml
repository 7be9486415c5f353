# @package _global_
# The whole method.
