# @package _global_
teachers: joint
data: {batch_size: 2}
augment: {size: 608, crop: [608, 608], zoom: 0.25}
optim: {name: sgd, lr: 0.007, weight_decay: 5.0e-4, warmup: 0.01, final_lr: 0.0}
trainer:
  max_epochs: ${unless:${trainer.max_steps},100}
  gradient_clip_val: 10.0
