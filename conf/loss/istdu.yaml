# @package _global_
made_for: {loss: infrared}
loss:
  _target_: faintsight.models.infrared.rivals.pixel_losses.MaskAndCentres
  sigma: 1.2
  iou_weight: 1.0  # The squared error alone is slow to find sparse targets.
