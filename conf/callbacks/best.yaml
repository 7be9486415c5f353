best:
  _target_: faintsight.callbacks.best.BestWeights
  monitor: ${objective}
  mode: ${better:${objective}}
