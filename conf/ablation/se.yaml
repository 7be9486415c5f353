# @package _global_
# Table 3: semantic enrichment only.
made_for: {ablation: fog}
model: {fusion: false}
loss: {guidance: false, texture: false}
