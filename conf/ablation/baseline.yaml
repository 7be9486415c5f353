# @package _global_
# Table 3: none of the three modules.
made_for: {ablation: fog}
model: {fusion: false, enrichment: false}
loss: {guidance: false, texture: false}
