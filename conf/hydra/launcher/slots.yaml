_target_: hydra_plugins.faintsight_sweep.launcher.SlotLauncher
parallel: null  # jobs at a time; by default as many as the GPUs, or up to four CPU cores, can take
jobs_per_gpu: 1  # small networks leave most of a large GPU idle
