{name: adamw, lr: 2.0e-5, weight_decay: 1.0e-4, warmup: 0.05, final_lr: 0.1, ema: 0.99}
