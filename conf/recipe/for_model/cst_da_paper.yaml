# @package _global_
# The defaults of the authors' scripts.
model: {backbone: vgg16.tv_in1k, anchor: 8, regions: 256}
data: {batch_size: 1}
augment: {size: 1000, crop: [608, 1024], zoom: 0.0}
trainer:
  max_epochs: ${unless:${trainer.max_steps},16}
