# @package _global_
# torchvision's FCOS.
defaults:
  - override /method: supervised
  - override /loss: head
  - override /optim: detector
made_for: {model: fog}
model:
  name: fcos
  backbone: resnet50.a1_in1k
  pretrained: ${on_demo:false,true}
  width: 256
  anchor: 1
  coarse_levels: true
