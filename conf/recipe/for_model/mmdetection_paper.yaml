# @package _global_
# mmdetection's "1x" protocol, which the rival detectors' authors share.
model: {backbone: resnet50.tv_in1k}
data: {batch_size: 4}
augment: {size: 1333, crop: [800, 1344], zoom: 0.0}
trainer:
  max_epochs: ${unless:${trainer.max_steps},12}
  accumulate_grad_batches: 4  # 16 images per update on one device
