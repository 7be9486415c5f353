# @package _global_
# Table 3: knowledge guidance and texture acquisition only.
made_for: {ablation: fog}
model: {enrichment: false}
