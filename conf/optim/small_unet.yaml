{name: muon, lr: 8.0e-3, weight_decay: 0.05, warmup: 0.03, final_lr: 0.01, fixed_norm: 0.3, ema: 0.995}
