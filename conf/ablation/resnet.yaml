# @package _global_
# Table 2: plain residual layers.
made_for: {ablation: infrared}
model: {body: resnet}
