# @package _global_
# Table 3: knowledge guidance and semantic enrichment only.
made_for: {ablation: fog}
loss: {texture: false}
