# @package _global_
# Table 3: without MCSAM.
made_for: {ablation: infrared}
model: {attention: false}
