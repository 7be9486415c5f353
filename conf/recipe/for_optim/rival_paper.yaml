# @package _global_
defaults:
  - mfeu_paper
  - optional rival_paper: ${model}
