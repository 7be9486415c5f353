# @package _global_
# Table 3: knowledge guidance only.
made_for: {ablation: fog}
model: {enrichment: false}
loss: {texture: false}
