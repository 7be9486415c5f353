# @package _global_
optim:
  lr: ${on_demo:2.0e-3,1.0e-3}
  ema: 0.99
