# @package _global_
made_for: {loss: infrared}
loss:
  _target_: faintsight.models.infrared.rivals.pixel_losses.MissesAndFalseAlarms
  miss_weight: 100.0
  false_alarm_weight: 10.0
  weight: 100.0
  error: cross_entropy
