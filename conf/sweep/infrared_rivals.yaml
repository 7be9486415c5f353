# @package _global_
# Every infrared model.
made_for: {sweep: infrared}
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: tophat,ipi,mpcm,fkrw,mdvsfa,acm,istdu,mlcl,lpnet,dnanet,uiunet,mshnet,mfeu
