hard_crops:
  _target_: faintsight.callbacks.hard_crops.HardCrops
  rounds: 2
