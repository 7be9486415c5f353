# @package _global_
made_for: {loss: infrared}
loss:
  _target_: faintsight.models.infrared.rivals.pixel_losses.CrossEntropy
  side_weight: 1.0
