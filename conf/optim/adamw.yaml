{name: adamw, lr: 1.0e-3, weight_decay: 0.05, warmup: 0.03, final_lr: 0.01}
