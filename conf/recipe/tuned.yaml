# @package _global_
# The best that we know. Its values are in for_task/, for_model/ and for_data/.
