# @package _global_
objective: val/map50  # what callbacks=[best,early_stopping] and Optuna go by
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
  disk_cache_mb: 8192  # of decoded training images, in ~/.cache/faintsight
augment: {size: 608, crop: [608, 608], zoom: 0.0, flips: true, mosaic: 0.0, photometric: 0.0, varied_fog: 0.0}
