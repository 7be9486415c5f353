{name: adamw, lr: 5.0e-4, weight_decay: 0.05, warmup: 0.05, final_lr: 0.02, ema: 0.999}
