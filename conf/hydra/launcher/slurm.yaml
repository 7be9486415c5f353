# Hydra's submitit launcher. A job that runs out of time is requeued, and resumes from its checkpoint.
defaults: [submitit_slurm, _self_]
timeout_min: 720
max_num_timeout: 20
cpus_per_task: 8
