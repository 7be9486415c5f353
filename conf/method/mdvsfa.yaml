# @package _global_
made_for: {method: infrared}
method:
  _target_: faintsight.lightning_modules.mdvsfa.MDvsFAModule
  adversarial_weight: 10.0
  consistency_weight: 1.0
  discriminator_lr: 1.0e-5
