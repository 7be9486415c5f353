_target_: hydra_plugins.faintsight_sweep.sweeper.ResumableSweeper
params: null
