# @package _global_
made_for: {method: fog}
method:
  _target_: faintsight.lightning_modules.three_encoder.ThreeEncoderModule
teachers: frozen
teacher:  # of teachers=frozen
  store: null  # where they are kept: by default teachers/ in the run or sweep
  clear_length: 1.0  # the clear teacher's training, as a share of the student's
  high_length: 0.25  # the high-resolution teacher's, which starts from the clear one
  start_student: true  # the student starts from the clear teacher, in every ablation
loss:
  guidance: true
  texture: true
  lambda1: 1.0
  lambda2: 1.4
  texture_share: 0.01
  paired: 0.0
  high_weight: 1.0
  discriminator_lr: 2.0e-4
