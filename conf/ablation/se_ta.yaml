# @package _global_
# Table 3: semantic enrichment and texture acquisition only.
made_for: {ablation: fog}
model: {fusion: false}
loss: {guidance: false}
