# @package _global_
# Table 2: RSU with U²-Net's depths.
made_for: {ablation: infrared}
model: {body: rsurd}
