# @package _global_
# Side-aware boundary localization, in its RetinaNet form.
defaults:
  - override /method: supervised
  - override /loss: head
  - override /optim: one_stage
made_for: {model: fog}
model:
  name: sabl
  backbone: resnet50.a1_in1k
  pretrained: ${on_demo:false,true}
  width: 256
  anchor: 2
