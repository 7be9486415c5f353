# @package _global_
# torchvision's Faster R-CNN.
defaults:
  - override /method: supervised
  - override /loss: head
  - override /optim: detector
made_for: {model: fog}
model:
  name: faster_rcnn
  backbone: resnet50.a1_in1k
  pretrained: ${on_demo:false,true}
  width: 256
  anchor: 4
  coarse_levels: true
