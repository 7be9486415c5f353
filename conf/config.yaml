defaults:  # Later entries win. A recipe's overlay is named after the option that it tunes, so it never touches yours.
  - _self_
  - task/keys: ${task}
  - optional recipe/for_task: ${task}_${recipe}
  - optional recipe/for_data: ${data}_${recipe}
  - hydra/for_sweeper: null
  - optim: mfeu
  - optional recipe/for_optim: ${optim}_${recipe}
  - loss: dice_focal
  - optional recipe/for_loss: ${loss}_${recipe}
  - task: infrared
  - augment: null
  - callbacks: null
  - logger: null
  - method: supervised
  - optional recipe/for_method: ${method}_${recipe}
  - data: mfeu_demo
  - model: mfeu
  - optional recipe/for_model: ${model}_${recipe}
  - recipe: tuned
  - experiment: mfeu_demo
  - ablation: none
  - sweep: null
  - override hydra/launcher: slots
  - override hydra/sweeper: resumable
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

command: train
output: null  # a new folder under runs/
seed: 0
experiment: ${hydra:runtime.choices.experiment}
recipe: ${hydra:runtime.choices.recipe}
ablation: ${hydra:runtime.choices.ablation}

checkpoint: null  # weights to test, predict with, export or fine-tune: a run, shipped, shipped_fast or hf:OWNER/NAME
resume: null  # a run to go on with
repeat: null  # a run whose config to train again
source: null  # of predict, calibrate and fog
false_per_frame: null  # of calibrate
predictions: null  # of score
truth: null  # of score
runs: null  # of report
overlays: true  # whether predict draws pictures
allow_trained_images: false  # score weights on images that they were trained on
sweep_folder: null  # set by a sweep for its jobs

data:
  root: ${oc.env:FAINTSIGHT_DATA,data}/${data.name}
  train_list: null
  val_list: null
  test_list: null
  val_fraction: null  # the dataset's own list, or a tenth of the training images
  test_fraction: null  # the dataset's own list, or a fifth of the images
  split_seed: 0
  groups: null  # what a draw keeps together: as the names tell, false for nothing, or a regular expression
  drop_repeats: false
  rename: null  # of classes, such as {motorbike: motorcycle, rider: null}
  also: []  # more datasets to train and test on: benchmarks by name, or folders
  unlabelled: null  # a folder of images, for a method that reads them
  batch_size: 8  # per device
  workers: null  # several beside a GPU, none on a CPU
  cache_mb: 4096

optim: {name: adamw, lr: 1.0e-3, weight_decay: 0.0, momentum: 0.9, warmup: 0.0, final_lr: 1.0, fixed_norm: 0.0, ema: 0.0}

inference:  # null keeps the default, or what the weights hold
  threshold: null
  tile: null
  flips: null
  polarity: null  # of infrared targets: bright, dark or both
  min_area: null  # pixels
  max_area: null
  robust: null  # whether palettes, borders and bad pixels are dealt with before an infrared frame is standardised
  temporal: null  # whether earlier frames are used: in videos, stacks and streams; true makes a folder of frames a sequence
  faint_odds: null  # how far below the threshold a confirmed infrared track is still reported; 1 for not at all
  retry_seconds: null  # for how long predict tries a lost camera or stream again
  size: null
  nms_iou: null
  max_detections: null
  stretch: null  # whether a detector's deep images keep their contrast
  bf16: null  # by default only for predicting boxes, where the hardware has it

trainer:  # any other argument of Lightning's Trainer takes a leading +
  max_steps: null
  max_epochs: null
  max_time: null
  accelerator: auto
  devices: 1
  num_nodes: 1
  strategy: auto  # DDP with several devices
  precision: auto  # bf16-mixed where the hardware has it
  accumulate_grad_batches: 1
  gradient_clip_val: null
  gradient_clip_algorithm: norm
  sync_batchnorm: false
  deterministic: false
  check_val_every_n_epoch: null  # about five times in a run; twenty if a callback monitors a score
  num_sanity_val_steps: 0
  log_every_n_steps: 25
  limit_train_batches: null
  limit_val_batches: null
  limit_test_batches: null
  enable_progress_bar: true

wandb:
  mode: offline
  project: faintsight
  entity: null
  group: null  # a sweep's folder name

hydra:  # Commands make their own folders, once the config is known to be good.
  run: {dir: .}
  sweep: {dir: ., subdir: .}
  output_subdir: null
  job: {chdir: false, name: faintsight}
