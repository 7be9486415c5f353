# @package _global_
defaults:
  - optional lpnet_paper: ${data}
