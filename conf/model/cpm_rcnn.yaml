# @package _global_
# CPM R-CNN.
defaults:
  - override /method: supervised
  - override /loss: head
  - override /optim: two_stage
made_for: {model: fog}
model:
  name: cpm_rcnn
  backbone: resnet50.a1_in1k
  pretrained: ${on_demo:false,true}
  width: 256
  anchor: 4
  proposals: 1000
  regions: 512
  grid_convs: 8
