# @package _global_
# A Faster R-CNN that CST-DA adapts to fog without foggy labels.
defaults:
  - override /method: cst_da
  - override /loss: head
  - override /optim: cst_da
made_for: {model: fog}
model:
  name: cst_da
  backbone: resnet50.a1_in1k
  pretrained: ${on_demo:false,true}
  width: 256
  anchor: 4
  proposals: 1000
  regions: 512
