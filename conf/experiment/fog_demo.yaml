# @package _global_
# Generated streets, with nothing downloaded.
defaults:
  - override /task: fog
  - override /data: fog_demo
  - override /model: three_encoder
  - override /recipe: quick
