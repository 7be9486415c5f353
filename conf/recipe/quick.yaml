# @package _global_
# Minutes on a CPU. Its values are in the for_* folders.
