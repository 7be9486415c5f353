# @package _global_
# As published. Its values are in for_task/, for_model/ and for_data/.
