# @package _global_
# The losses that the detector's own head computes.
made_for: {loss: fog}
