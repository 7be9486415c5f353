# @package _global_
made_for: {loss: infrared}
loss:
  _target_: faintsight.models.infrared.rivals.iou_losses.SoftIoU
  smoothing: 1.0e-6
