# @package _global_
made_for: {model: fog}
model:
  name: three_encoder
  backbone: darknet53.c2ns_in1k  # any timm CNN
  pretrained: true  # true, false or a weights file
  head: anchors
  width: 256
  fusion: true
  enrichment: true
