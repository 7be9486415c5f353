# @package _global_
# Table 3: texture acquisition only.
made_for: {ablation: fog}
model: {fusion: false, enrichment: false}
loss: {guidance: false}
