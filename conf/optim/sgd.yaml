{name: sgd, lr: 0.01, weight_decay: 5.0e-4, warmup: 0.03, final_lr: 0.01}
