# @package _global_
objective: val/iou  # what callbacks=[best,early_stopping] and Optuna go by; val/target_f1 for boxes or points
compile: null  # a mode of torch.compile: default, or reduce-overhead for CUDA graphs
data:
  format: null  # of the labels: masks, or mot, yolo, voc, coco, cvat or labelme for boxes or points
  mask_values: null  # where masks leave unclear what is target: levels or colours, such as [1, 2] or [[128, 0, 0]]
  mask_threshold: null  # or the level above which all pixels are
augment:
  size: 256
  resize: false
  on_target: 0.6
  zoom: 0.0
  flips: true
  contrast: 0.0
  brightness: 0.0
  generated: 0.0
  faults: 0.0
