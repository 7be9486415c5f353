early_stopping:
  _target_: pytorch_lightning.callbacks.EarlyStopping
  monitor: ${objective}
  mode: ${better:${objective}}
  patience: 5  # validations
