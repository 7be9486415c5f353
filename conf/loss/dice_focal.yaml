# @package _global_
made_for: {loss: infrared}
loss:
  _target_: faintsight.models.infrared.loss.DiceFocal
  alpha: 0.5
  gamma: 0.0
  focal_over: targets
  side_weight: 0.3
  peak_weight: 0.0
