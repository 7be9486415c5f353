# @package _global_
made_for: {method: fog}
method:
  _target_: faintsight.lightning_modules.self_training.SelfTrainingModule
  share: 0.3
  burn_in: 0.5
  rounds: 10
  threshold: 0.5
  doubt: 0.2
teacher:
  checkpoint: null  # the student's own averaged weights; or a run, or hf:OWNER/NAME
