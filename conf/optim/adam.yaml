{name: adam, lr: 1.0e-3, warmup: 0.03, final_lr: 0.01}
