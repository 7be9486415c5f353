# @package _global_
# The parts of a model that names none. The task's own keys are in keys/, below the recipes.
defaults:
  - override /loss: dice_focal
  - override /optim: mfeu
task: infrared
