# @package _global_
made_for: {method: infrared}
method:
  _target_: faintsight.lightning_modules.distillation.DistillationModule
  weight: 1.0
teacher:
  checkpoint: shipped
