# @package _global_
made_for: {loss: infrared}
loss:
  _target_: faintsight.models.infrared.rivals.pixel_losses.MaskAndAttention
  attention_weight: 0.0  # as the authors train on SIRST
  sigma: 3.8
