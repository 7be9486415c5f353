# @package _global_
made_for: {loss: infrared}
loss:
  _target_: faintsight.models.infrared.rivals.iou_losses.SLS
  warmup: 0.2  # share of the updates with plain IoU
  location_weight: 1.0
