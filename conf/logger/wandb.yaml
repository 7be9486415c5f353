# No further logger. history.csv is always written, and W&B follows wandb.mode.
