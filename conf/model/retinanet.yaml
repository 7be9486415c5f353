# @package _global_
# torchvision's RetinaNet.
defaults:
  - override /method: supervised
  - override /loss: head
  - override /optim: detector
made_for: {model: fog}
model:
  name: retinanet
  backbone: resnet50.a1_in1k
  pretrained: ${on_demo:false,true}
  width: 256
  anchor: 2
  coarse_levels: true
