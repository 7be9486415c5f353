# @package _global_
# A detector of transformers. Its network comes with checkpoint=hf:OWNER/NAME.
defaults:
  - override /method: supervised
  - override /loss: head
  - override /optim: ready
made_for: {model: fog}
model:
  name: ready
