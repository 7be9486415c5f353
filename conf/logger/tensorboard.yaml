tensorboard:
  _target_: pytorch_lightning.loggers.TensorBoardLogger
  name: tensorboard
  version: ''  # A resumed run goes on in the same folder.
  default_hp_metric: false
