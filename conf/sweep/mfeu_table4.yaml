# @package _global_
# The methods of the MFEU-Net paper's Table 4.
made_for: {sweep: infrared}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: ipi,mpcm,fkrw,istdu,dnanet,mdvsfa,mlcl,lpnet,mfeu
