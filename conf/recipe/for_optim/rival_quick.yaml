# @package _global_
defaults: [mfeu_quick]
