# @package _global_
defaults:
  - override /method: three_encoder
  - override /loss: head
  - override /optim: detector
made_for: {model: fog}
model:
  name: three_encoder
  backbone: darknet53.c2ns_in1k  # any timm CNN
  pretrained: ${on_demo:false,true}  # true, false or a weights file
  head: anchors
  width: 256
  finest: 8  # or 4, for a level at stride 4
  fusion: true
  enrichment: true
