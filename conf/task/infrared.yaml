# @package _global_
task: infrared
compile: null  # a mode of torch.compile: default, or reduce-overhead for CUDA graphs
augment: {size: 256, resize: false, on_target: 0.6, zoom: 0.0, flips: true, contrast: 0.0, brightness: 0.0}
loss: {alpha: 0.75, gamma: 2.0, focal_over: pixels, side_weight: 0.0}
optim: {name: adam, lr: 1.0e-3, weight_decay: 0.0, momentum: 0.9, warmup: 0.0, final_lr: 1.0, fixed_norm: 0.0, ema: 0.0}
