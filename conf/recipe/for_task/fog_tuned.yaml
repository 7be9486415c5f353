# @package _global_
data: {batch_size: 16}
augment: {size: 640, crop: [384, 640], zoom: 0.4}
loss: {texture_share: 0.01}
optim: {name: adamw, lr: 5.0e-4, weight_decay: 0.05, warmup: 0.05, final_lr: 0.02, ema: 0.999}
trainer:
  max_epochs: ${unless:${trainer.max_steps},60}
  gradient_clip_val: 10.0
