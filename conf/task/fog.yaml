# @package _global_
task: fog
teachers: frozen
teacher:  # of teachers=frozen
  store: null  # where they are kept: by default teachers/ in the run or sweep
  clear_length: 1.0  # E_c's training, as a share of E's
  high_length: 0.25  # E_h's, which starts from E_c
  start_student: true  # E starts from E_c, in every ablation
data:
  beta: 0.02
  curve: [0, 0.005, 0.01, 0.02, 0.04]
  prior: ground
  foggy_labels: true
  already_foggy: false
  generate_fog: false
  drop_empty: false
  classes: null
  format: null
augment: {size: 608, crop: [608, 608], zoom: 0.0, flips: true}
loss:
  guidance: true
  texture: true
  lambda1: 1.0
  lambda2: 1.4
  texture_share: null
  high_weight: 1.0
  discriminator_lr: 2.0e-4
optim: {name: sgd, lr: 1.0e-3, weight_decay: 0.0, momentum: 0.9, warmup: 0.0, final_lr: 1.0, fixed_norm: 0.0, ema: 0.0}
