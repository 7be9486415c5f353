# @package _global_
# Minutes on a CPU. Its values are in for_task/, for_model/ and for_data/.
