# @package _global_
defaults: [detector_quick]
